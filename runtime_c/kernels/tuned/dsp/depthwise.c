/* Depthwise convolution, four channels by two taps at a time. */
#include "tuned/micro/taps.h"

static bool check(const ns_call *call) {
    return ns_packed_depthwise_is_valid(call, 4, 2, sizeof(int16_t)) &&
           ns_dsp_channels_are_valid(call);
}

/* Not inlined, so that its inner loop has every register. */
static __attribute__((noinline)) void filter_pixel(const filter *f, int8_t *out) {
    const uint32_t *weights = f->weights;
    const ns_dsp_channel *channel = f->channels;
    for (int32_t first = 0; first < f->channel_count; first += 4, channel += 4) {
        int32_t s0 = channel[0].bias, s1 = channel[1].bias;
        int32_t s2 = channel[2].bias, s3 = channel[3].bias;
        const int8_t **tap = f->taps, **end = f->taps_end;
        do {
            const uint32_t a = load_word(tap[0] + first), b = load_word(tap[1] + first);
            /* Regrouped by channel, so that one instruction takes both taps. */
            const uint32_t low = low_halves(a, b), high = high_halves(a, b);
            word_pair w = next_pair(&weights);
            s0 = dot_add(even_bytes(low), w.first, s0);
            s1 = dot_add(odd_bytes(low), w.second, s1);
            w = next_pair(&weights);
            s2 = dot_add(even_bytes(high), w.first, s2);
            s3 = dot_add(odd_bytes(high), w.second, s3);
            tap += 2;
        } while (tap != end);

        const int32_t offset = f->offset;
        out[first] = requantize(s0, &channel[0], offset);
        out[first + 1] = requantize(s1, &channel[1], offset);
        out[first + 2] = requantize(s2, &channel[2], offset);
        out[first + 3] = requantize(s3, &channel[3], offset);
    }
}

static ns_status run(const ns_call *call) {
    const ns_conv_quantized_params *params = call->params;
    const ns_tensor output = ns_output(call, 0);
    filter_pixels(call, &output, 2, filter_pixel);
    ns_dsp_clamp(&output, params->output.range);
    return NS_OK;
}

NS_KERNEL(dsp, depthwise_s8, check, run);
