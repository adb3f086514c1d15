/* The kernels for microcontrollers. The set "dsp" is for Cortex-M cores with the DSP extension.
 *
 * conv_s8, depthwise_s8 and dense_s8 take the parameters of their reference kernels, and as inputs
 * the tensor, packed weights, and an ns_dsp_channel for each output channel, padding included.
 * Sizes are padded with zero weights to the multiples shown.
 *
 *   conv_s8       int8  [channels / 2][patch / 4][2][4], the patch padded to 8
 *   dense_s8      int8  [channels / 4][depth / 4][4][4]
 *   depthwise_s8  int16 [channels / 4][taps / 2][4][2], for channels that are a multiple of 4
 *
 * conv_f32, depthwise_f32 and dense_f32 take what their reference kernels take, but with weights
 * packed as [channels / 8][taps][depth][8]. For depthwise_f32 the channels are a multiple of 8.
 *
 * add_s8 and mul_s8 take two tensors. add_s8, which also subtracts, takes an int32 table [2][256]
 * of what each byte of each adds to the sum. Pooling and matrix products take what their reference
 * kernels take.
 *
 * The sets "scalar" and "helium" take the same, but pack their int8 weights in other ways:
 *
 *   scalar/conv_s8, dense_s8   [channels / 4][depth][4], the depth padded to 4
 *   scalar/depthwise_s8        [channels / 4][taps][4], for channels that are a multiple of 4
 *   helium/conv_s8, dense_s8   [channels / 4][depth / 16][4][16]
 *   helium/depthwise_s8        [channels / 8][taps][8], for channels that are a multiple of 8
 *
 * In place of ns_dsp_channel, those of helium take an int32 table [channels / 4][3][4]: the biases,
 * the mantissas, and the shifts, which are negative. For depthwise_s8 it lists each eight channels
 * in the order 0, 2, 4, 6, 1, 3, 5, 7.
 */
#ifndef NODESTEP_PARAMS_DSP_H
#define NODESTEP_PARAMS_DSP_H

#include <stdint.h>

#include "params/numeric.h"

enum {
    /* The host uses these kernels only where no sum reaches this, so rounding cannot wrap. */
    NS_DSP_SUM_LIMIT = 0x7F000000,
    /* An average is summed in 16 bits. */
    NS_DSP_MAX_AVERAGED = 256,
    NS_DSP_FLOAT_GROUP = 8,
    NS_DSP_MATMUL_COLUMNS = 4 /* At least. */
};

typedef struct {
    int32_t bias; /* With the input's zero point folded in. */
    /* The mantissa less one, over 2^32. It is negative, and buys a bit of headroom. */
    int32_t fraction;
    int32_t shift; /* The right shift, less the last bit, which rounding takes. */
} ns_dsp_channel;

typedef struct {
    ns_dsp_channel scale;
    ns_quantized_output output;
    int32_t a_zero_point; /* 0 for add_s8, whose table has them. */
    int32_t b_zero_point;
} ns_dsp_binary_params;

#endif
