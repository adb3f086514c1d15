/* Softmax of one input along its last axis. */
#ifndef NODESTEP_PARAMS_SOFTMAX_H
#define NODESTEP_PARAMS_SOFTMAX_H

#include <stdint.h>

#include "params/numeric.h"

/* The output has a scale of 1/256 and a zero point of -128. */
typedef struct {
    /* Takes an input's difference from its row's maximum to Q5.26. The shift is from 0 to 31. */
    ns_multiplier input_multiplier;
    /* Differences below this do not fit Q5.26, and have a probability of zero. */
    int32_t min_difference;
} ns_softmax_quantized_params;

/* exp(x) in Q0.31, for x <= 0 in Q5.26. The host calls it too, to fill the vector units' tables. */
int32_t ns_exp_of_negative(int32_t x);

typedef struct {
    float beta;
} ns_softmax_float_params;

/* softmax_s8_s16 and log_softmax_s8 take ns_softmax_quantized_params too. The first gives a scale
 * of 1/65536 and a zero point of -32768, the second 1/16 and 127. */

enum { NS_CURVE_POINTS = 513 };

/* Inputs 1 and 2 are int16 curves: exp(x) from -10 to 0, and 1 / (1 + x) from 0 to 1. */
typedef struct {
    ns_multiplier input_multiplier; /* Takes a difference of -10 to -65535. */
} ns_softmax_s16_params;

/* The output has a scale of 1/128 and a zero point of 0. */
typedef struct {
    int32_t input_zero_point;
} ns_l2_normalize_params;

#endif
