/* Fully connected layers, four units at a time, with no scratch. */
#include "params/dense.h"
#include "tuned/micro/packed.h"
#include "tuned/micro/requantize.h"

static bool check(const ns_call *call) {
    return ns_packed_dense_is_valid(call, 4, 4) && ns_dsp_channels_are_valid(call);
}

NS_DSP_INLINE void accumulate_four(int32_t sums[4], const uint32_t **weights, uint32_t x) {
    const uint32_t even = even_bytes(x), odd = odd_bytes(x);
    word_pair w = next_pair(weights);
    sums[0] = dot_add(odd_bytes(w.first), odd, dot_add(even_bytes(w.first), even, sums[0]));
    sums[1] = dot_add(odd_bytes(w.second), odd, dot_add(even_bytes(w.second), even, sums[1]));
    w = next_pair(weights);
    sums[2] = dot_add(odd_bytes(w.first), odd, dot_add(even_bytes(w.first), even, sums[2]));
    sums[3] = dot_add(odd_bytes(w.second), odd, dot_add(even_bytes(w.second), even, sums[3]));
}

/* Returns the weights that follow. Not inlined, so that its loop has every register. */
static __attribute__((noinline)) const uint32_t *
sum_four_units(int32_t totals[4], const uint32_t *weights, const int8_t *x, uint32_t depth) {
    int32_t sums[4] = {0, 0, 0, 0};
    for (const int8_t *end = x + (depth & ~3u); x != end; x += 4) {
        accumulate_four(sums, &weights, load_word(x));
    }
    if (depth % 4 != 0) {
        uint32_t tail = 0;
        for (uint32_t i = depth % 4; i-- > 0;) {
            tail = tail << 8 | (uint8_t)x[i];
        }
        accumulate_four(sums, &weights, tail);
    }
    totals[0] = sums[0];
    totals[1] = sums[1];
    totals[2] = sums[2];
    totals[3] = sums[3];
    return weights;
}

static ns_status run(const ns_call *call) {
    const ns_dense_quantized_params *params = call->params;
    const ns_tensor input = ns_input(call, NS_DSP_INPUT), output = ns_output(call, 0);
    const uint32_t *packed = ns_input(call, NS_DSP_WEIGHTS).data;
    const ns_dsp_channel *channels = ns_input(call, NS_DSP_CHANNELS).data;
    const uint32_t units = ns_units_of(&output), rows = output.count / units;
    const uint32_t depth = input.count / rows;
    const int32_t offset = rounding_offset(&params->output);
    int8_t *out = output.data;

    for (uint32_t row = 0; row < rows; row++) {
        const int8_t *x = (const int8_t *)input.data + row * depth;
        const uint32_t *weights = packed;
        int32_t sums[4];
        for (uint32_t unit = 0; unit < units; unit++) {
            if (unit % 4 == 0) {
                weights = sum_four_units(sums, weights, x, depth);
            }
            const uint32_t sum = (uint32_t)sums[unit % 4] + (uint32_t)channels[unit].bias;
            *out++ = requantize((int32_t)sum, &channels[unit], offset);
        }
    }
    ns_dsp_clamp(&output, params->output.range);
    return NS_OK;
}

NS_KERNEL(dsp, dense_s8, check, run);
