/* From sums to stored values, with exactly the two roundings of the reference kernels. */
#ifndef NODESTEP_MICRO_REQUANTIZE_H
#define NODESTEP_MICRO_REQUANTIZE_H

#include "nodestep/kernel.h"
#include "params/dsp.h"
#include "reference/fixed_point.h"
#include "tuned/dsp/instructions.h"

enum { NS_DSP_INPUT, NS_DSP_WEIGHTS, NS_DSP_CHANNELS, NS_DSP_INPUTS };

/* The zero point and a half, in halves. */
NS_DSP_INLINE int32_t rounding_offset(const ns_quantized_output *output) {
    return 2 * output->zero_point + 1;
}

/* Saturates to int8. ns_dsp_clamp applies any narrower range afterwards. */
NS_DSP_INLINE int8_t requantize(int32_t sum, const ns_dsp_channel *channel, int32_t offset) {
    const int32_t scaled = add_fraction(sum, channel->fraction);
    /* One less for a negative value turns "ties up" into "ties away from zero". */
    const int32_t halves = ns_wrapping_add(scaled, scaled >> 31) >> channel->shift;
    return (int8_t)halve_to_s8(ns_wrapping_add(halves, offset));
}

/* Does nothing for the whole range of int8, which is what most activations come to. */
void ns_dsp_clamp(const ns_tensor *output, ns_int_range range);

bool ns_dsp_channel_is_valid(const ns_dsp_channel *channel);

/* The same for each row of the node's table, whose type and size are already known to be right. */
bool ns_dsp_channels_are_valid(const ns_call *call);

#endif
