/* Depthwise convolution, four channels at a time. */
#include "tuned/micro/taps.h"
#include "tuned/scalar/sums.h"

static bool check(const ns_call *call) {
    return ns_packed_depthwise_is_valid(call, GROUP, 1, 1) && ns_dsp_channels_are_valid(call);
}

/* Not inlined, so that its inner loop has every register. */
static __attribute__((noinline)) void filter_pixel(const filter *f, int8_t *out) {
    const int8_t *w = f->weights;
    const ns_dsp_channel *channel = f->channels;
    for (int32_t first = 0; first < f->channel_count; first += GROUP, channel += GROUP) {
        uint32_t sums[GROUP];
        start_sums(sums, channel);
        const int8_t **tap = f->taps, **end = f->taps_end;
        do {
            const int8_t *x = *tap++ + first;
            EACH_OF_FOUR(c) sums[c] = multiply_add(x[c], *w++, sums[c]);
        } while (tap != end);
        store_sums(out + first, sums, channel, GROUP, f->offset);
    }
}

static ns_status run(const ns_call *call) {
    const ns_conv_quantized_params *params = call->params;
    const ns_tensor output = ns_output(call, 0);
    filter_pixels(call, &output, 1, filter_pixel);
    ns_dsp_clamp(&output, params->output.range);
    return NS_OK;
}

NS_KERNEL(scalar, depthwise_s8, check, run);
