/* ONNX's convolution and matrix products of 8-bit integers, whose scales are operands.
 *
 * The factors are int8 or uint8, and their products are summed in an int32_t, which wraps. All
 * other inputs are optional. Each has one value, or for the weights one for each output channel.
 * Without scales the output is the sum. With those of the factors alone it is a float. With all
 * three it has 8 bits, and ties round to even.
 *
 * conv_nchw_integer has the parameters and shapes of conv_nchw in params/nchw.h, and a bias for
 * each output channel. The bias of matmul_integer broadcasts to the output. */
#ifndef NODESTEP_PARAMS_INTEGER_PRODUCTS_H
#define NODESTEP_PARAMS_INTEGER_PRODUCTS_H

#include "params/matmul.h"

enum {
    NS_PRODUCT_INPUT,
    NS_PRODUCT_INPUT_SCALE,
    NS_PRODUCT_INPUT_ZERO_POINT,
    NS_PRODUCT_WEIGHTS,
    NS_PRODUCT_WEIGHTS_SCALE,
    NS_PRODUCT_WEIGHTS_ZERO_POINT,
    NS_PRODUCT_OUTPUT_SCALE,
    NS_PRODUCT_OUTPUT_ZERO_POINT,
    NS_PRODUCT_BIAS, /* Of int32, and added to the sum. */
    NS_PRODUCT_OPERANDS
};

typedef struct {
    ns_matmul_params shape;
    float alpha; /* Multiplies the scales. */
} ns_matmul_integer_params;

#endif
