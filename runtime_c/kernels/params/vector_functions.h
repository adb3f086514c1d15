/* Which nodes the vector units' functions and sums take. They have their references' parameters. */
#ifndef NODESTEP_PARAMS_VECTOR_FUNCTIONS_H
#define NODESTEP_PARAMS_VECTOR_FUNCTIONS_H

#include "params/unary.h"

enum {
    /* A bit for each ns_unary_function. */
    NS_VECTOR_UNARY_FUNCTIONS = 1 << NS_UNARY_ABS | 1 << NS_UNARY_NEG | 1 << NS_UNARY_SQUARE |
        1 << NS_UNARY_SQRT | 1 << NS_UNARY_RSQRT | 1 << NS_UNARY_RECIPROCAL | 1 << NS_UNARY_EXP |
        1 << NS_UNARY_TANH | 1 << NS_UNARY_LOGISTIC | 1 << NS_UNARY_ERF | 1 << NS_UNARY_GELU |
        1 << NS_UNARY_GELU_TANH | 1 << NS_UNARY_ELU | 1 << NS_UNARY_LEAKY_RELU |
        1 << NS_UNARY_HARD_SIGMOID | 1 << NS_UNARY_HARD_SWISH,
    /* This many int8 values add up within an int32_t, and a float holds their positions. */
    NS_VECTOR_LARGEST_GROUP = 1 << 24
};

#endif
