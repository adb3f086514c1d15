/* Depthwise convolutions with the channels last.
 *
 * With the usual windows, a strip of neighbouring outputs shares each input that it loads. Other
 * windows are left to conv.h.
 */
#ifndef NODESTEP_VECTOR_DEPTHWISE_H
#define NODESTEP_VECTOR_DEPTHWISE_H

#include "tuned/vector/conv.h"

enum { STRIP = 8 }; /* Output pixels. */

/* What a strip reads in each vector of channels. */
typedef struct {
    const uint8_t *input;
    ptrdiff_t corner; /* Of the first row that exists. It may lie to the left of the input. */
    ptrdiff_t line_step;
    ptrdiff_t pixel_step;
    stretch rows;    /* Those of the window that exist. */
    uint32_t inside; /* A bit for each column that exists. */
} strip;

typedef struct {
    vf floats[STRIP];
    vi ints[STRIP];
} strip_sums;

/* Adds one row of the window. The last three arguments are constants. */
INLINE void add_strip_row(strip_sums *sums, const strip *s, ptrdiff_t at, const uint8_t *weights,
                          int32_t count, bool is_float, int size, int stride) {
    vi taps[5];
    UNROLLED for (int tap = 0; tap < size; tap++) {
        taps[tap] = vi_load(weights + tap * VECTOR_BYTES);
    }
    _Pragma("GCC unroll 32") for (int x = 0; x < (STRIP - 1) * stride + size; x++) {
        if (__builtin_expect(s->inside >> x & 1, 1)) {
            const void *from = s->input + at;
            const vi value = is_float ? (vi)vf_load_part(from, count) : vi_load_operands(from);
            UNROLLED for (int tap = 0; tap < size; tap++) {
                const int r = (x - tap) / stride;
                if (x < tap || (x - tap) % stride != 0 || r >= STRIP) {
                    continue;
                }
                if (is_float) {
                    sums->floats[r] = vf_add_product(sums->floats[r], (vf)value, (vf)taps[tap]);
                } else {
                    sums->ints[r] = vi_add_product(sums->ints[r], value, taps[tap]);
                }
            }
        }
        at += s->pixel_step;
    }
}

INLINE void filter_strip(const layer *l, const strip *s, size_t pixel, int32_t pixels,
                         bool is_float, int size, int stride) {
    const size_t channels = (size_t)l->to.channels;
    const size_t column_bytes = (size_t)l->segment_count * VECTOR_BYTES;
    const float_bounds reals = float_bounds_of(l->params->range);
    const byte_bounds bytes = byte_bounds_of(l->params->output);
    const uint8_t *column = l->weights + (size_t)s->rows.first * (size_t)size * VECTOR_BYTES;
    const uint8_t *table = l->channels;
    uint8_t *output = l->output;
    for (size_t channel = 0; channel < channels; channel += LANES) {
        const int32_t count = (int32_t)(channels - channel);
        const vi bias = bias_in(table);
        const uint8_t *weights = column;
        ptrdiff_t at = s->corner + (ptrdiff_t)(channel * (is_float ? 4 : sizeof(operand)));
        strip_sums sums;
        UNROLLED for (int r = 0; r < STRIP; r++) {
            sums.floats[r] = (vf){0};
            sums.ints[r] = bias;
        }
        for (int32_t row = s->rows.first; row < s->rows.end; row++) {
            if (is_float && count < LANES) {
                add_strip_row(&sums, s, at, weights, count, true, size, stride);
            } else {
                add_strip_row(&sums, s, at, weights, LANES, is_float, size, stride);
            }
            at += s->line_step;
            weights += size * VECTOR_BYTES;
        }
        const size_t first = pixel * channels + channel;
        if (is_float) {
            store_floats((float *)(void *)output + first, channels, count, sums.floats, (vf)bias,
                         STRIP, pixels, &reals);
        } else {
            const multipliers by = multipliers_in(table);
            store_doubled((int8_t *)output + first, channels, count, sums.ints, STRIP, pixels, &by,
                          &bytes);
        }
        column += column_bytes;
        table += channel_rows(is_float) * VECTOR_BYTES;
    }
}

/* A strip reads fewer than 31 columns. */
static inline uint32_t bits_below(int32_t count) {
    return count <= 0 ? 0 : (UINT32_C(1) << least(count, 31)) - 1;
}

/* Floats are read in place, and what falls on padding is skipped. */
INLINE void filter_lines(const layer *l, stretch lines, bool is_float, int size, int stride) {
    const ns_window *window = &l->params->window;
    const int32_t height = (int32_t)l->padded_height;
    const int32_t width = (int32_t)l->padded_width;
    const ptrdiff_t pixel_bytes = (ptrdiff_t)l->from.channels * l->value_bytes;
    const ptrdiff_t line_bytes = width * pixel_bytes;
    strip s = {.input = l->padded,
               .line_step = window->height.dilation * line_bytes,
               .pixel_step = pixel_bytes};
    for (int32_t line = lines.first; line < lines.end; line++) {
        const int32_t top =
            line % l->to.height * window->height.stride - (is_float ? window->height.padding : 0);
        s.rows = (stretch){0, window->height.size};
        while (s.rows.first < s.rows.end && top + s.rows.first * window->height.dilation < 0) {
            s.rows.first++;
        }
        while (s.rows.end > s.rows.first &&
               top + (s.rows.end - 1) * window->height.dilation >= height) {
            s.rows.end--;
        }
        const ptrdiff_t y = (ptrdiff_t)(line / l->to.height) * height + top - l->padded_lines.first;
        const ptrdiff_t start = y * line_bytes + s.rows.first * s.line_step;
        for (int32_t x = 0; x < l->to.width; x += STRIP) {
            const int32_t left = x * stride - (is_float ? window->width.padding : 0);
            s.corner = start + left * pixel_bytes;
            s.inside = bits_below(width - left) & ~bits_below(-left);
            filter_strip(l, &s, (size_t)(line * l->to.width + x), least(l->to.width - x, STRIP),
                         is_float, size, stride);
        }
    }
}

INLINE void filter_share(const layer *l, uint32_t index, uint32_t count, bool is_float) {
    const ns_window_axis *axis = &l->params->window.width;
    const stretch lines = share_within(l->band, 1, index, count);
    if (axis->size == 3 && axis->stride == 1) {
        filter_lines(l, lines, is_float, 3, 1);
    } else if (axis->size == 3) {
        filter_lines(l, lines, is_float, 3, 2);
    } else if (axis->stride == 1) {
        filter_lines(l, lines, is_float, 5, 1);
    } else {
        filter_lines(l, lines, is_float, 5, 2);
    }
}

TARGET static void filter_strips_f32(void *context, uint32_t index, uint32_t count) {
    filter_share(context, index, count, true);
}

TARGET static void filter_strips_s8(void *context, uint32_t index, uint32_t count) {
    filter_share(context, index, count, false);
}

static ns_status run_depthwise(const ns_call *call, bool is_float) {
    layer l = layer_of(call->params, is_float, true);
    const task_function in_strips = is_float ? filter_strips_f32 : filter_strips_s8;
    find_operands(&l, call);
    const bool usual = suits_strips(&l.params->window.width) &&
                       (is_float || all_can_double(l.channels, l.group_vectors));
    run_layer(&l, call, usual ? in_strips : convolve);
    return NS_OK;
}

static bool check_depthwise_s8(const ns_call *call) {
    return check_layer(call, false, true);
}

static ns_status run_depthwise_s8(const ns_call *call) {
    return run_depthwise(call, false);
}

static bool check_depthwise_f32(const ns_call *call) {
    return check_layer(call, true, true);
}

static ns_status run_depthwise_f32(const ns_call *call) {
    return run_depthwise(call, true);
}

#endif
