/* Convolution as a matrix product, a few pixels by four channels at a time, so that each load
 * serves several products. The scratch holds those pixels' patches. */
#include "tuned/micro/patches.h"
#include "tuned/scalar/sums.h"

/* As many as the registers hold the sums of. */
enum { MAX_PIXELS = 3 };
#if defined(__arm__) || defined(__riscv_32e)
enum { PIXELS = 2 };
#else
enum { PIXELS = MAX_PIXELS };
#endif

#define EACH_PIXEL(n) _Pragma("GCC unroll 3") for (int32_t n = 0; n < PIXELS; n++)

static bool check(const ns_call *call) {
    return ns_packed_conv_is_valid(call, GROUP, STEP, MAX_PIXELS) &&
           ns_dsp_channels_are_valid(call);
}

NS_DSP_INLINE void copy_bytes(int8_t *to, const int8_t *from, int32_t count) {
    memcpy(to, from, (size_t)count);
}

NS_DSP_INLINE void fill_bytes(int8_t *to, int32_t value, int32_t count) {
    memset(to, value, (size_t)count);
}

typedef struct {
    const int8_t *weights;
    const ns_dsp_channel *channels;
    int32_t depth, channel_count, offset;
    const int8_t *patches[PIXELS];
    int8_t *outputs[PIXELS];
} product;

/* Not inlined, so that its inner loop has every register. */
static __attribute__((noinline)) void multiply(const product *p) {
    const int8_t *w = p->weights;
    const ns_dsp_channel *channel = p->channels;
    for (int32_t first = 0; first < p->channel_count; first += GROUP, channel += GROUP) {
        uint32_t sums[PIXELS][GROUP];
        const int8_t *x[PIXELS], *end = p->patches[0] + p->depth;
        EACH_PIXEL(n) {
            start_sums(sums[n], channel);
            x[n] = p->patches[n];
        }
        do {
            EACH_OF_FOUR(i) {
                int32_t values[PIXELS];
                EACH_PIXEL(n) values[n] = *x[n]++;
                EACH_OF_FOUR(c) {
                    const int32_t weight = *w++;
                    EACH_PIXEL(n) sums[n][c] = multiply_add(values[n], weight, sums[n][c]);
                }
            }
        } while (x[0] != end);

        const int32_t offset = p->offset, left = p->channel_count - first;
        int8_t *out[PIXELS];
        EACH_PIXEL(n) out[n] = p->outputs[n] + first;
        EACH_OF_FOUR(c) {
            if (c < left) {
                const ns_dsp_channel scale = channel[c];
                EACH_PIXEL(n) out[n][c] = requantize((int32_t)sums[n][c], &scale, offset);
            }
        }
    }
}

static ns_status run(const ns_call *call) {
    const ns_conv_quantized_params *params = call->params;
    const ns_tensor output = ns_output(call, 0);
    const geometry g = geometry_of(call, &output, STEP);
    product p = {.weights = ns_input(call, NS_DSP_WEIGHTS).data,
                 .channels = ns_input(call, NS_DSP_CHANNELS).data,
                 .depth = g.padded_patch,
                 .channel_count = g.out.channels,
                 .offset = rounding_offset(&params->output)};
    const int32_t pixels = ns_pixel_count(&g.out);
    int8_t *gathered = call->scratch, *out = output.data;

    for (int32_t left = pixels; left > 0; left -= PIXELS) {
        EACH_PIXEL(n) {
            /* The last pixel repeats, to fill its group. */
            const int32_t pixel = pixels - (n < left ? left - n : 1);
            p.patches[n] = patch_of(&g, pixel, gathered + n * p.depth);
            p.outputs[n] = out + pixel * g.out.channels;
        }
        multiply(&p);
    }
    ns_dsp_clamp(&output, params->output.range);
    return NS_OK;
}

NS_KERNEL(scalar, conv_s8, check, run);
