/* Convolution as a matrix product, two pixels by two channels at a time.
 *
 * The scratch holds the patches of two pixels, widened to 16 bits and interleaved, and then one
 * patch as bytes.
 */
#include "tuned/micro/patches.h"

static bool check(const ns_call *call) {
    return ns_packed_conv_is_valid(call, 2, 8, 5) && ns_dsp_channels_are_valid(call);
}

/* The runs are short, so a call of memcpy would cost more than the copy. */
NS_DSP_INLINE void copy_bytes(int8_t *to, const int8_t *from, int32_t count) {
    for (; count >= 4; count -= 4, to += 4, from += 4) {
        store_word(to, load_word(from));
    }
    while (count--) {
        *to++ = *from++;
    }
}

NS_DSP_INLINE void fill_bytes(int8_t *to, int32_t value, int32_t count) {
    memset(to, value, (size_t)count);
}

/* Fills every other word, which leaves room for the second pixel. */
static void widen(uint32_t *to, const int8_t *from, int32_t count) {
    for (const int8_t *end = from + count; from != end; from += 8, to += 8) {
        const uint32_t low = load_word(from), high = load_word(from + 4);
        to[0] = even_bytes(low);
        to[2] = odd_bytes(low);
        to[4] = even_bytes(high);
        to[6] = odd_bytes(high);
    }
}

typedef struct {
    int32_t a0, a1, b0, b1; /* Channels a and b, of pixels 0 and 1. */
} block;

NS_DSP_INLINE void accumulate_four(block *sums, const uint32_t **weights, const uint32_t **pixels) {
    const word_pair w = next_pair(weights);
    word_pair x = next_pair(pixels);
    uint32_t two = even_bytes(w.first);
    sums->a0 = dot_add(two, x.first, sums->a0);
    sums->a1 = dot_add(two, x.second, sums->a1);
    two = even_bytes(w.second);
    sums->b0 = dot_add(two, x.first, sums->b0);
    sums->b1 = dot_add(two, x.second, sums->b1);
    x = next_pair(pixels);
    two = odd_bytes(w.first);
    sums->a0 = dot_add(two, x.first, sums->a0);
    sums->a1 = dot_add(two, x.second, sums->a1);
    two = odd_bytes(w.second);
    sums->b0 = dot_add(two, x.first, sums->b0);
    sums->b1 = dot_add(two, x.second, sums->b1);
}

typedef struct {
    const uint32_t *weights;
    const ns_dsp_channel *channels;
    const uint32_t *pixels, *pixels_end;
    int32_t channel_count, offset;
} product;

/* Not inlined, so that its inner loop has every register. */
static __attribute__((noinline)) void multiply(const product *p, int8_t *out0, int8_t *out1) {
    const uint32_t *weights = p->weights;
    const ns_dsp_channel *channel = p->channels;
    for (int32_t left = p->channel_count; left > 0; left -= 2, channel += 2) {
        block sums = {channel[0].bias, channel[0].bias, channel[1].bias, channel[1].bias};
        const uint32_t *pixels = p->pixels, *end = p->pixels_end;
        do {
            accumulate_four(&sums, &weights, &pixels);
            accumulate_four(&sums, &weights, &pixels);
        } while (pixels != end);

        const int32_t offset = p->offset;
        const ns_dsp_channel a = channel[0];
        *out0++ = requantize(sums.a0, &a, offset);
        *out1++ = requantize(sums.a1, &a, offset);
        if (left > 1) {
            const ns_dsp_channel b = channel[1];
            *out0++ = requantize(sums.b0, &b, offset);
            *out1++ = requantize(sums.b1, &b, offset);
        }
    }
}

static ns_status run(const ns_call *call) {
    const ns_conv_quantized_params *params = call->params;
    const ns_tensor output = ns_output(call, 0);
    const geometry g = geometry_of(call, &output, 8);
    const int32_t padded = g.padded_patch;
    uint32_t *widened = call->scratch;
    int8_t *gathered = (int8_t *)(widened + padded);
    const product p = {ns_input(call, NS_DSP_WEIGHTS).data,
                       ns_input(call, NS_DSP_CHANNELS).data,
                       widened,
                       widened + padded,
                       g.out.channels,
                       rounding_offset(&params->output)};
    const int32_t pixels = ns_pixel_count(&g.out);
    int8_t *out = output.data;

    for (int32_t left = pixels; left > 0; left -= 2) {
        /* An odd last pixel is paired with itself. */
        const int32_t first = pixels - left, second = first + (left > 1);
        widen(widened, patch_of(&g, first, gathered), padded);
        widen(widened + 1, patch_of(&g, second, gathered), padded);
        multiply(&p, out + first * g.out.channels, out + second * g.out.channels);
    }
    ns_dsp_clamp(&output, params->output.range);
    return NS_OK;
}

NS_KERNEL(dsp, conv_s8, check, run);
