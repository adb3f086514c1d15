/* Gathers the bytes under a convolution's window, so that its sums are dot products.
 *
 * Padding is filled with the zero point, which the bias has already subtracted.
 */
#ifndef NODESTEP_MICRO_PATCHES_H
#define NODESTEP_MICRO_PATCHES_H

#include "params/conv.h"
#include "reference/window.h"
#include "tuned/micro/packed.h"
#include "tuned/micro/requantize.h"

/* The file that includes this one defines these two, in the way that suits its core. */
NS_DSP_INLINE void copy_bytes(int8_t *to, const int8_t *from, int32_t count);
NS_DSP_INLINE void fill_bytes(int8_t *to, int32_t value, int32_t count);

typedef struct {
    const ns_conv_quantized_params *params;
    const int8_t *input;
    ns_nhwc in, out;
    int32_t padded_patch;
    /* A window that starts below these lies wholly on the input, and each row in one piece. */
    uint32_t top_limit, left_limit;
    bool is_in_place; /* A patch is one pixel, which needs no padding. */
} geometry;

static inline uint32_t inner_starts(const ns_window_axis *axis, int32_t input_size) {
    const int32_t starts = input_size - (axis->size - 1) * axis->dilation;
    return starts > 0 ? (uint32_t)starts : 0;
}

/* The kernel may read a patch up to the next multiple of `step`. */
NS_DSP_INLINE geometry geometry_of(const ns_call *call, const ns_tensor *output, uint32_t step) {
    const ns_conv_quantized_params *params = call->params;
    const ns_window *window = &params->window;
    const ns_tensor input = ns_input(call, NS_DSP_INPUT);
    const ns_nhwc in = ns_nhwc_of(&input);
    const int32_t padded = (int32_t)ns_padded(ns_tap_count(window) * (uint64_t)in.channels, step);
    const geometry g = {params,
                        input.data,
                        in,
                        ns_nhwc_of(output),
                        padded,
                        inner_starts(&window->height, in.height),
                        window->width.dilation == 1 ? inner_starts(&window->width, in.width) : 0,
                        padded == in.channels};
    return g;
}

static __attribute__((noinline)) void gather_any(const geometry *g, int32_t pixel, int8_t *to) {
    const ns_window *window = &g->params->window;
    const ns_patch patch = ns_patch_of(window, &g->in, &g->out, pixel);
    const int32_t channels = g->in.channels, width = window->width.size;
    const int32_t run = window->width.dilation == 1 ? patch.columns.end - patch.columns.first : 1;

    if (ns_patch_tap_count(&patch) != window->height.size * width) {
        fill_bytes(to, g->params->input_zero_point, g->padded_patch);
    }
    for (int32_t row = patch.rows.first; row < patch.rows.end; row++) {
        for (int32_t column = patch.columns.first; column < patch.columns.end; column += run) {
            copy_bytes(to + (row * width + column) * channels,
                       g->input + ns_patch_index(&patch, row, column), run * channels);
        }
    }
}

/* The bytes of a pixel's patch: in the input itself if they lie there, or else in `gathered`. */
static const int8_t *patch_of(const geometry *g, int32_t pixel, int8_t *gathered) {
    const ns_window_axis *rows = &g->params->window.height, *columns = &g->params->window.width;
    const int32_t line = pixel / g->out.width, batch = line / g->out.height;
    const int32_t top = line % g->out.height * rows->stride - rows->padding;
    const int32_t left = pixel % g->out.width * columns->stride - columns->padding;
    if ((uint32_t)top >= g->top_limit || (uint32_t)left >= g->left_limit) {
        gather_any(g, pixel, gathered);
        return gathered;
    }
    const int32_t channels = g->in.channels, run = columns->size * channels;
    const int8_t *from = g->input + ((batch * g->in.height + top) * g->in.width + left) * channels;
    if (g->is_in_place) {
        return from;
    }
    const size_t row_step = (size_t)rows->dilation * (size_t)(g->in.width * channels);
    for (size_t row = 0, height = (size_t)rows->size; row < height; row++) {
        copy_bytes(gathered + row * (size_t)run, from + row * row_step, run);
    }
    return gathered;
}

#endif
