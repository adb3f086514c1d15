/* Pooling, four channels at a time. */
#include "params/pool.h"
#include "reference/checks.h"
#include "reference/window.h"
#include "tuned/micro/requantize.h"

static bool check(const ns_call *call) {
    const ns_pool_quantized_params *params = call->params;
    const ns_tensor input = ns_input(call, 0), output = ns_output(call, 0);
    return ns_has_signature(call, 1, 1, sizeof *params) &&
           ns_window_is_valid(&params->window, &input, &output, NS_DTYPE_INT8) &&
           input.shape[3] == output.shape[3] && input.shape[3] % 4 == 0 &&
           (int64_t)params->window.height.size * params->window.width.size <= NS_DSP_MAX_AVERAGED &&
           ns_range_fits_s8(params->range);
}

/* Ties go away from zero. */
NS_DSP_INLINE int8_t mean_of(uint32_t half, int32_t count) {
    const int32_t sum = (int16_t)half;
    return (int8_t)((sum > 0 ? sum + count / 2 : sum - count / 2) / count);
}

NS_DSP_INLINE void pool_four(int8_t *out, const int8_t *input, const ns_patch *patch,
                             bool averages) {
    uint32_t largest = 0x80808080u, even = 0, odd = 0;
    for (int32_t row = patch->rows.first; row < patch->rows.end; row++) {
        for (int32_t column = patch->columns.first; column < patch->columns.end; column++) {
            const uint32_t four = load_word(input + ns_patch_index(patch, row, column));
            largest = larger_bytes(largest, four);
            even = add_halves(even, even_bytes(four));
            odd = add_halves(odd, odd_bytes(four));
        }
    }
    if (averages) {
        const int32_t count = ns_patch_tap_count(patch);
        out[0] = mean_of(even, count);
        out[1] = mean_of(odd, count);
        out[2] = mean_of(even >> 16, count);
        out[3] = mean_of(odd >> 16, count);
    } else {
        store_word(out, largest);
    }
}

/* Inlined into both kernels, each of which then drops the other's arithmetic. */
NS_DSP_INLINE ns_status pool(const ns_call *call, bool averages) {
    const ns_pool_quantized_params *params = call->params;
    const ns_tensor input = ns_input(call, 0), output = ns_output(call, 0);
    const ns_nhwc in = ns_nhwc_of(&input), shape = ns_nhwc_of(&output);
    int8_t *out = output.data;
    for (int32_t pixel = 0; pixel < ns_pixel_count(&shape); pixel++) {
        const ns_patch patch = ns_patch_of(&params->window, &in, &shape, pixel);
        if (ns_patch_tap_count(&patch) == 0) {
            return ns_fail(call, "a window lies wholly on padding");
        }
        for (int32_t channel = 0; channel < in.channels; channel += 4, out += 4) {
            pool_four(out, (const int8_t *)input.data + channel, &patch, averages);
        }
    }
    ns_dsp_clamp(&output, params->range);
    return NS_OK;
}

static ns_status run_average(const ns_call *call) {
    return pool(call, true);
}

NS_KERNEL(dsp, avg_pool_s8, check, run_average);

static ns_status run_max(const ns_call *call) {
    return pool(call, false);
}

NS_KERNEL(dsp, max_pool_s8, check, run_max);
