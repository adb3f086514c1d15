/* Element-wise operators of one input. */
#ifndef NODESTEP_PARAMS_UNARY_H
#define NODESTEP_PARAMS_UNARY_H

#include <stdint.h>

#include "params/numeric.h"

typedef enum {
    NS_UNARY_ABS,
    NS_UNARY_NEG,
    NS_UNARY_SQUARE,
    NS_UNARY_SQRT,
    NS_UNARY_RSQRT,
    NS_UNARY_RECIPROCAL,
    NS_UNARY_EXP,
    NS_UNARY_LOG,
    NS_UNARY_SIN,
    NS_UNARY_COS,
    NS_UNARY_TANH,
    NS_UNARY_LOGISTIC,
    NS_UNARY_ERF,
    NS_UNARY_GELU,
    NS_UNARY_GELU_TANH,
    NS_UNARY_SOFTPLUS,
    NS_UNARY_FLOOR,
    NS_UNARY_CEIL,
    NS_UNARY_ROUND, /* Ties go to the even number. */
    NS_UNARY_SIGN,
    NS_UNARY_ELU,          /* alpha * (exp(x) - 1) below zero. */
    NS_UNARY_LEAKY_RELU,   /* alpha * x below zero. */
    NS_UNARY_HARD_SIGMOID, /* alpha * x + beta, kept from 0 to 1. */
    NS_UNARY_HARD_SWISH,
    NS_UNARY_MISH
} ns_unary_function;

typedef struct {
    uint32_t function; /* ns_unary_function */
    float alpha;
    float beta;
} ns_unary_float_params;

typedef struct {
    ns_float_range range;
} ns_clamp_float_params;

/* The values for which the result is true. It is false for every finite one. */
typedef struct {
    uint32_t not_a_number;
    uint32_t positive_infinity;
    uint32_t negative_infinity;
} ns_non_finite_params;

/* lookup_8 has no parameters. Its second input is the result for each value of the input's byte. */

/* curve_s16 has none either. Its second input has the result for every 128th int16. */

/* Two straight lines that meet at the input's zero point, between any integer types. */
typedef struct {
    int32_t input_zero_point;
    ns_multiplier above;
    ns_multiplier below;
    uint32_t mirrors; /* Whether results below the zero point change their sign. */
    ns_quantized_output output;
} ns_requantize_params;

/* For quantize and dequantize: real = scale * (stored - zero_point). */
typedef struct {
    float scale;
    ns_quantized_output stored;
} ns_affine_params;

/* Inputs 1 and 2 are float scales, and zero points of the output's type. Element i uses number
 * (i / run) % count. Ties round away from zero, and a NaN becomes the zero point. */
typedef struct {
    uint32_t run;
} ns_quantize_channels_params;

/* The root is rounded down. A negative input gives 0. */
typedef struct {
    float input_scale;
    float output_scale;
} ns_sqrt_s16_params;

/* The result is the multiplier over the root of the input, less its zero point. */
typedef struct {
    int32_t input_zero_point;
    ns_multiplier multiplier;
    ns_quantized_output output;
} ns_rsqrt_params;

/* Takes an int16 to units of 1/(3 * 4096): x * factor / 2^shift. */
typedef struct {
    int32_t factor; /* From 0 to 65535. */
    int32_t shift;  /* From 0 to 31. */
} ns_sigmoid_input;

/* The result is in Q0.15. */
typedef struct {
    uint32_t function; /* NS_UNARY_LOGISTIC or NS_UNARY_TANH */
    ns_sigmoid_input input;
} ns_sigmoid_params;

/* The host calls these to fill the tables of lookup_8. Both take Q4.27 and give Q0.31. */
int32_t ns_fixed_logistic(int32_t x);
int32_t ns_fixed_tanh(int32_t x);

#endif
