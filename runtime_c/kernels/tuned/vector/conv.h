/* Convolutions and dense layers with the channels last.
 *
 * A tile's rows are pixels, read straight from the padded input, and its columns are output
 * channels, whose weights the host has packed.
 */
#ifndef NODESTEP_VECTOR_CONV_H
#define NODESTEP_VECTOR_CONV_H

#include "tuned/vector/layer.h"
#include "tuned/vector/results.h"
#include "tuned/vector/tile.h"

/* This many pixels use a tile's weights while those are in the cache. */
enum { BLOCK_PIXELS = 24 * TILE_ROWS };

/* Where each pixel's window starts. The last one is repeated to fill a tile. */
TARGET static void locate_windows(const layer *l, stretch pixels, size_t channel_bytes,
                                  const uint8_t **windows) {
    const ns_window *window = &l->params->window;
    const size_t pixel_bytes = (size_t)l->from.channels * (size_t)l->value_bytes;
    const size_t step = (size_t)window->width.stride * pixel_bytes;
    const int32_t count = pixels.end - pixels.first;
    int32_t line = pixels.first / l->to.width;
    int32_t x = pixels.first % l->to.width;
    for (int32_t done = 0; done < count; line++, x = 0) {
        const int64_t y =
            line / l->to.height * l->padded_height + line % l->to.height * window->height.stride;
        const uint8_t *start =
            l->padded + (size_t)(y * l->padded_width) * pixel_bytes + channel_bytes;
        for (const int32_t end = done + least(count - done, l->to.width - x); done < end; done++) {
            windows[done] = start + (size_t)x++ * step;
        }
    }
    for (int32_t spare = count; spare % TILE_ROWS != 0; spare++) {
        windows[spare] = windows[count - 1];
    }
}

/* `at` is the tile's first element in the output, and `channels` how many its group has left. */
INLINE void store_f32(const layer *l, const tile *t, const tile_sums *sums, const uint8_t *table,
                      size_t at, int32_t channels) {
    const float_bounds bounds = float_bounds_of(l->params->range);
    const size_t stride = (size_t)l->to.channels;
    const int32_t rows = t->row_count;
    for (int32_t c = 0; c < t->column_count; c++, table += VECTOR_BYTES) {
        const vf bias = (vf)vi_load(table);
        float *to = (float *)(void *)l->output + at + c * LANES;
        for (int32_t r = 0; r < rows; r++) {
            vf_store_part(to + (size_t)r * stride, clamp_float((vf)sums->at[c][r] + bias, &bounds),
                          channels - c * LANES);
        }
    }
}

INLINE void store_s8(const layer *l, const tile *t, const tile_sums *sums, const uint8_t *table,
                     size_t at, int32_t channels) {
    const int_bounds bounds = int_bounds_of(l->params->output);
    const size_t stride = (size_t)l->to.channels;
    const int32_t rows = t->row_count;
    for (int32_t c = 0; c < t->column_count; c++) {
        const vi bias = vi_load(table + NS_VECTOR_BIAS * VECTOR_BYTES);
        const multipliers by =
            multipliers_from(vi_load(table + NS_VECTOR_MANTISSA * VECTOR_BYTES),
                             vi_load(table + NS_VECTOR_LEFT_SHIFT * VECTOR_BYTES),
                             vi_load(table + NS_VECTOR_RIGHT_SHIFT * VECTOR_BYTES));
        int8_t *to = (int8_t *)l->output + at + c * LANES;
        for (int32_t r = 0; r < rows; r++) {
            const vi sum = vi_wrapping_add(sums->at[c][r], bias);
            vi_store_s8(to + (size_t)r * stride, requantize(sum, &by, &bounds),
                        channels - c * LANES);
        }
        table += NS_VECTOR_QUANTIZED_ROWS * VECTOR_BYTES;
    }
}

TARGET static void convolve_block(const layer *l, int32_t group, stretch pixels, stretch vectors) {
    const uint8_t *windows[BLOCK_PIXELS];
    const int32_t count = pixels.end - pixels.first;
    const size_t value_bytes = (size_t)l->value_bytes;
    tile t = {.segments = l->segments,
              .segment_count = (int32_t)l->segment_count,
              .words = (int32_t)l->segment_words,
              .column_bytes = (size_t)(l->segment_count * l->segment_words) * VECTOR_BYTES,
              .ahead = (uintptr_t)windows};
    for (int32_t vector = vectors.first; vector < vectors.end; vector += t.column_count) {
        const size_t column = (size_t)(group * l->group_vectors + vector);
        const uint8_t *table =
            l->channels + column * (size_t)channel_rows(l->is_float) * VECTOR_BYTES;
        const int32_t channel = group * l->group_outputs + vector * LANES;
        const int32_t channels = l->group_outputs - vector * LANES;
        if (l->is_depthwise || vector == vectors.first) {
            const int32_t first_input = l->is_depthwise ? channel : group * l->group_inputs;
            locate_windows(l, pixels, (size_t)first_input * value_bytes, windows);
        }
        t.columns = l->weights + column * t.column_bytes;
        t.column_count = tile_columns(vectors.end - vector);
        for (int32_t row = 0; row < count; row += TILE_ROWS) {
            const size_t at = (size_t)((pixels.first + row) * l->to.channels + channel);
            tile_sums sums;
            t.rows = windows + row;
            t.row_count = least(count - row, TILE_ROWS);
            if (l->is_float) {
                (l->is_depthwise ? multiply_lanes_f32 : multiply_f32_in_parts)(&t, &sums);
                store_f32(l, &t, &sums, table, at, channels);
            } else {
                (l->is_depthwise ? multiply_lanes_s8 : multiply_s8)(&t, &sums);
                store_s8(l, &t, &sums, table, at, channels);
            }
        }
    }
}

/* Threads divide the pixels or the channels, whichever there are more of. */
static void convolve(void *context, uint32_t index, uint32_t count) {
    const layer *l = context;
    stretch pixels = {0, ns_pixel_count(&l->to)};
    stretch vectors = {0, l->group_vectors};
    if (pixels.end >= l->group_outputs) {
        pixels = share_of(pixels.end, TILE_ROWS, index, count);
    } else {
        vectors = share_of(vectors.end, 1, index, count);
    }
    while (pixels.first < pixels.end) {
        const stretch block = {pixels.first,
                               pixels.first + least(pixels.end - pixels.first, BLOCK_PIXELS)};
        for (int32_t group = 0; group < l->params->groups; group++) {
            convolve_block(l, group, block, vectors);
        }
        pixels.first = block.end;
    }
}

static ns_status run_layer(const ns_call *call, bool is_float, bool is_depthwise) {
    layer l = layer_of(call, is_float, is_depthwise);
    prepare_layer(&l, call);
    const int64_t each = l.segment_count * l.segment_words + MOVE_WORK;
    share_out(call, each * ns_pixel_count(&l.to) * l.to.channels, convolve, &l);
    return NS_OK;
}

static bool check_conv_s8(const ns_call *call) {
    return check_layer(call, false, false);
}

static ns_status run_conv_s8(const ns_call *call) {
    return run_layer(call, false, false);
}

static bool check_conv_f32(const ns_call *call) {
    return check_layer(call, true, false);
}

static ns_status run_conv_f32(const ns_call *call) {
    return run_layer(call, true, false);
}

static bool check_depthwise_s8(const ns_call *call) {
    return check_layer(call, false, true);
}

static ns_status run_depthwise_s8(const ns_call *call) {
    return run_layer(call, false, true);
}

static bool check_depthwise_f32(const ns_call *call) {
    return check_layer(call, true, true);
}

static ns_status run_depthwise_f32(const ns_call *call) {
    return run_layer(call, true, true);
}

#endif
