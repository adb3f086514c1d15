/* top_k: the k greatest or least elements along an axis, in order, and their indices.
 *
 * The outputs' size gives k. Of equal elements the first comes first, and a NaN is the greatest.
 * The scratch is four bytes for each element along the axis. */
#ifndef NODESTEP_PARAMS_TOP_K_H
#define NODESTEP_PARAMS_TOP_K_H

#include <stdint.h>

#include "params/walk.h"

typedef struct {
    ns_along_axis along;
    uint32_t largest;
} ns_top_k_params;

#endif
