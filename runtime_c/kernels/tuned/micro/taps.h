/* Walks the pixels of a depthwise convolution.
 *
 * The scratch holds a pointer per tap, and a pixel of zero points for the taps on padding.
 */
#ifndef NODESTEP_MICRO_TAPS_H
#define NODESTEP_MICRO_TAPS_H

#include "params/conv.h"
#include "reference/window.h"
#include "tuned/micro/packed.h"
#include "tuned/micro/requantize.h"

typedef struct {
    const int8_t **taps, **taps_end;
    const void *weights, *channels;
    int32_t channel_count, offset;
    const ns_quantized_output *output;
} filter;

static void find_taps(const int8_t **tap, const ns_window *window, const ns_nhwc *in,
                      const int8_t *image, const int8_t *padding, int32_t top, int32_t left) {
    const ns_window_axis rows = window->height, columns = window->width;
    const ns_nhwc shape = *in;
    for (int32_t row = 0; row < rows.size; row++) {
        const int32_t y = top + row * rows.dilation;
        /* No column is inside a row of padding. */
        const uint32_t width = (uint32_t)y < (uint32_t)shape.height ? (uint32_t)shape.width : 0;
        const int8_t *line = width ? image + y * shape.width * shape.channels : padding;
        for (int32_t column = 0; column < columns.size; column++) {
            const int32_t x = left + column * columns.dilation;
            *tap++ = (uint32_t)x < width ? line + x * shape.channels : padding;
        }
    }
}

/* Calls `filter_pixel` for each pixel of the output, with taps padded to a multiple of `step`. */
NS_DSP_INLINE void filter_pixels(const ns_call *call, const ns_tensor *output, uint32_t step,
                                 void (*filter_pixel)(const filter *f, int8_t *out)) {
    const ns_conv_quantized_params *params = call->params;
    const ns_window *window = &params->window;
    const ns_tensor input = ns_input(call, NS_DSP_INPUT);
    const ns_nhwc in = ns_nhwc_of(&input), shape = ns_nhwc_of(output);
    const int8_t **taps = call->scratch;
    const filter f = {taps,
                      taps + ns_padded(ns_tap_count(window), step),
                      ns_input(call, NS_DSP_WEIGHTS).data,
                      ns_input(call, NS_DSP_CHANNELS).data,
                      in.channels,
                      rounding_offset(&params->output),
                      &params->output};
    int8_t *padding = (int8_t *)f.taps_end, *out = output->data;

    memset(padding, params->input_zero_point, (size_t)in.channels);
    f.taps_end[-1] = padding; /* The partner of an odd last tap. */
    for (int32_t batch = 0; batch < in.batches; batch++) {
        const int8_t *image =
            (const int8_t *)input.data + batch * in.height * in.width * in.channels;
        for (int32_t y = 0; y < shape.height; y++) {
            for (int32_t x = 0; x < shape.width; x++, out += in.channels) {
                find_taps(taps, window, &in, image, padding,
                          y * window->height.stride - window->height.padding,
                          x * window->width.stride - window->width.padding);
                filter_pixel(&f, out);
            }
        }
    }
}

#endif
