/* The weighted sums of the kernels in tuned/vector/. A vector has `lanes` 32-bit words, and a word
 * holds one float, two int16 or four int8 weights, as the instruction set multiplies them.
 */
#ifndef NODESTEP_PARAMS_VECTOR_H
#define NODESTEP_PARAMS_VECTOR_H

#include <stdint.h>

#include "params/numeric.h"
#include "params/window.h"

enum {
    /* About how many products of a sum a channels-first kernel takes in one go. */
    NS_VECTOR_BLOCK_DEPTH = 384,
    /* The reference pools larger channels-first windows, since it adds them up more exactly. */
    NS_VECTOR_MOST_POOLED = 256,
    NS_VECTOR_MOST_TRANSPOSED_STRIDE = 32
};

/* The rows of a quantized layer's channel table. A float layer's has only the bias. */
enum {
    NS_VECTOR_BIAS = 0, /* Less the weighted sum of an input that is all zero point. */
    NS_VECTOR_MANTISSA = 1,
    NS_VECTOR_LEFT_SHIFT = 2,
    NS_VECTOR_RIGHT_SHIFT = 3,
    NS_VECTOR_QUANTIZED_ROWS = 4
};

/* Channels last: convolutions, and dense layers as one row of pixels. The inputs are
 *
 *   x
 *   weights   [groups, vectors of a group's outputs, segments, words, lanes]
 *   channels  [groups, vectors of a group's outputs, rows, lanes]
 *
 * A segment is a stretch of the window that is contiguous in memory: one of its rows if there are
 * no groups and no gaps between columns, and otherwise one tap. A depthwise layer has one group, a
 * segment per tap, and one weight in a word.
 *
 * Scratch holds an offset per segment, then the input with its padding, then one spare vector. A
 * float convolution without padding reads the input in place, and so does a float depthwise layer
 * whose window has 3 or 5 columns, without gaps, and moves by 1 or 2.
 *
 * A transposed convolution's window slides over the output. It is an ordinary convolution for each
 * of the first stride by stride outputs, whose weights and channel tables follow one another. */
typedef struct {
    ns_window window;
    int32_t input_shape[4];
    int32_t output_shape[4];
    int32_t groups;
    ns_float_range range;
    /* Quantized layers only. */
    int32_t input_offset; /* Added to the input as it is copied. */
    int32_t padding_byte; /* Every byte of a zero point that has had the offset added. */
    ns_quantized_output output;
} ns_vector_conv_params;

/* Channels first. The inputs are x, the weights and an optional bias. The weights are cut into
 * blocks of input channels, of which the last may be short:
 *
 *   [groups, blocks, a group's outputs, taps, a block's channels]
 *
 * Scratch holds at least a vector for each tap of each channel of a block. */
typedef struct {
    ns_window window;
    int32_t groups;
    int32_t block_channels;
} ns_vector_planar_params;

#endif
