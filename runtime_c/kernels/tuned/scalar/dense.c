/* Fully connected layers, four units at a time, with no scratch. */
#include "params/dense.h"
#include "tuned/micro/packed.h"
#include "tuned/scalar/sums.h"

static bool check(const ns_call *call) {
    return ns_packed_dense_is_valid(call, GROUP, STEP) && ns_dsp_channels_are_valid(call);
}

NS_DSP_INLINE void accumulate(uint32_t sums[GROUP], int32_t x, const int8_t *w) {
    EACH_OF_FOUR(c) sums[c] = multiply_add(x, w[c], sums[c]);
}

/* Not inlined, so that its loop has every register. */
static __attribute__((noinline)) void sum_four_units(uint32_t totals[GROUP], const int8_t *w,
                                                     const int8_t *x, uint32_t depth) {
    uint32_t sums[GROUP];
    EACH_OF_FOUR(c) sums[c] = totals[c];
    for (const int8_t *end = x + depth / STEP * STEP; x != end; x += STEP, w += STEP * GROUP) {
        EACH_OF_FOUR(i) accumulate(sums, x[i], w + i * GROUP);
    }
    for (uint32_t i = 0; i < depth % STEP; i++) {
        accumulate(sums, x[i], w + i * GROUP);
    }
    EACH_OF_FOUR(c) totals[c] = sums[c];
}

static ns_status run(const ns_call *call) {
    const ns_dense_quantized_params *params = call->params;
    const ns_tensor input = ns_input(call, NS_DSP_INPUT), output = ns_output(call, 0);
    const int8_t *weights = ns_input(call, NS_DSP_WEIGHTS).data;
    const ns_dsp_channel *channels = ns_input(call, NS_DSP_CHANNELS).data;
    const uint32_t units = ns_units_of(&output), rows = output.count / units;
    const uint32_t depth = input.count / rows, padded = (uint32_t)ns_padded(depth, STEP);
    const int32_t offset = rounding_offset(&params->output);
    const int8_t *x = input.data;
    int8_t *out = output.data;

    for (uint32_t row = 0; row < rows; row++, x += depth, out += units) {
        for (uint32_t unit = 0; unit < units; unit += GROUP) {
            uint32_t sums[GROUP];
            start_sums(sums, channels + unit);
            sum_four_units(sums, weights + unit * padded, x, depth);
            store_sums(out + unit, sums, channels + unit, (int32_t)(units - unit), offset);
        }
    }
    ns_dsp_clamp(&output, params->output.range);
    return NS_OK;
}

NS_KERNEL(scalar, dense_s8, check, run);
