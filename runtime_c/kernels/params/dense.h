/* Fully connected layers, with the operands of params/weighted.h.
 *
 * Weights are [units, depth]. Whatever their shapes, the input is read as rows of `depth` and the
 * output is written as rows of `units`.
 */
#ifndef NODESTEP_PARAMS_DENSE_H
#define NODESTEP_PARAMS_DENSE_H

#include <stdint.h>

#include "params/numeric.h"
#include "params/weighted.h"

typedef struct {
    int32_t input_zero_point;
    ns_quantized_output output;
} ns_dense_quantized_params;

/* For weights that have a zero point, or that are int16 like the input. */
typedef struct {
    int32_t input_zero_point;
    ns_quantized_output output;
    int32_t weights_zero_point;
} ns_dense_offset_params;

typedef struct {
    ns_float_range range;
} ns_dense_float_params;

#endif
