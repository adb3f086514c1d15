/* Convolutions and dense layers with the channels last.
 *
 * A tile's rows are pixels, read straight from the padded input, and its columns are output
 * channels, whose weights the host has packed.
 */
#ifndef NODESTEP_VECTOR_CONV_H
#define NODESTEP_VECTOR_CONV_H

#include "tuned/vector/conv_tiles.h"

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
        const int32_t y = top_of(l, line) - l->padded_lines.first;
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

/* How many of the pixels go into the usual tiles, of which the last is more than half full. */
static int32_t usual_pixels(const layer *l, const tile *t, const destination *d, int32_t count) {
    const int32_t usual = count % TILE_ROWS > TILE_ROWS / 2 ? count : count - count % TILE_ROWS;
    if (usual == 0 || l->is_depthwise) {
        return 0;
    }
    if (l->is_float) {
        return t->segment_count * t->words <= SHORT_SUM ? usual : 0;
    }
    return all_can_double(d->table, t->column_count) ? usual : 0;
}

TARGET static void convolve_block(const layer *l, int32_t group, stretch pixels, stretch vectors) {
    const uint8_t *windows[BLOCK_PIXELS];
    const int32_t count = pixels.end - pixels.first;
    const int32_t line = pixels.first / l->to.width;
    const int32_t start = line / l->to.height * l->steps.batch +
                          line % l->to.height * l->steps.line +
                          pixels.first % l->to.width * l->steps.pixel;
    tile t = {.segments = l->segments,
              .segment_count = (int32_t)l->segment_count,
              .words = (int32_t)l->segment_words,
              .column_bytes = (size_t)(l->segment_count * l->segment_words) * VECTOR_BYTES,
              .ahead_step =
                  (uintptr_t)pieces(TILE_VECTORS * VECTOR_BYTES, pieces(count, TILE_ROWS))};
    for (int32_t vector = vectors.first; vector < vectors.end; vector += t.column_count) {
        const size_t column = (size_t)(group * l->group_vectors + vector);
        const int32_t channel = group * l->group_outputs + vector * LANES;
        destination d = {l->channels + column * (size_t)channel_rows(l->is_float) * VECTOR_BYTES,
                         (size_t)(start + channel), l->group_outputs - vector * LANES};
        if (l->is_depthwise || vector == vectors.first) {
            const int32_t first_input = l->is_depthwise ? channel : group * l->group_inputs;
            locate_windows(l, pixels, (size_t)first_input * (size_t)l->value_bytes, windows);
        }
        t.rows = windows;
        t.columns = l->weights + column * t.column_bytes;
        t.column_count = tile_columns(vectors.end - vector);
        /* The next columns' weights arrive from memory while these are at work. */
        t.ahead = (uintptr_t)t.columns + (size_t)t.column_count * t.column_bytes;
        const int32_t usual = usual_pixels(l, &t, &d, count);
        if (usual > 0) {
            (l->is_float ? convolve_f32 : convolve_s8)(l, &t, &d, usual);
        }
        for (int32_t row = usual; row < count; row += TILE_ROWS) {
            t.rows = windows + row;
            t.row_count = least(count - row, TILE_ROWS);
            d.at = (size_t)(start + row * l->steps.pixel + channel);
            convolve_any_tile(l, &t, &d);
            t.ahead += t.ahead_step * (t.column_bytes / VECTOR_BYTES);
        }
    }
}

/* Threads divide the pixels or the channels, whichever there are more of. */
static void convolve(void *context, uint32_t index, uint32_t count) {
    const layer *l = context;
    /* A block's outputs are evenly spaced, so in a transposed convolution it ends with its line. */
    const bool by_lines = l->steps.line != l->to.width * l->to.channels ||
                          l->steps.batch != l->to.height * l->steps.line;
    stretch pixels = {l->band.first * l->to.width, l->band.end * l->to.width};
    stretch vectors = {0, l->group_vectors};
    if (pixels.end - pixels.first >= l->group_outputs) {
        pixels = share_within(pixels, by_lines ? l->to.width : TILE_ROWS, index, count);
    } else {
        vectors = share_of(vectors.end, 1, index, count);
    }
    while (pixels.first < pixels.end) {
        const int32_t most = by_lines ? l->to.width - pixels.first % l->to.width : BLOCK_PIXELS;
        const int32_t size = least(least(pixels.end - pixels.first, most), BLOCK_PIXELS);
        const stretch block = {pixels.first, pixels.first + size};
        for (int32_t group = 0; group < l->params->groups; group++) {
            convolve_block(l, group, block, vectors);
        }
        pixels.first = block.end;
    }
}

INLINE void store_one_row(const tile *t, const uint8_t *table, int8_t *to, int32_t count,
                          const int_bounds *bounds, int columns) {
    tile_sums sums;
    multiply_fixed(t, &sums, OPERANDS, 1, columns);
    UNROLLED for (int c = 0; c < columns; c++, table += NS_VECTOR_QUANTIZED_ROWS * VECTOR_BYTES) {
        const multipliers by = multipliers_in(table);
        const vi sum = vi_wrapping_add(sums.at[c][0], bias_in(table));
        vi_store_s8(to + c * LANES, requantize(sum, &by, bounds), count - c * LANES);
    }
}

/* A small dense layer on one row would spend as long on a layer's geometry as on its sums. */
TARGET static void run_one_row_s8(const ns_call *call) {
    static const int32_t whole_row = 0;
    const ns_vector_conv_params *params = call->params;
    const int32_t depth = params->input_shape[3];
    const int32_t units = params->output_shape[3];
    const int32_t words = pieces(depth, 4 / sizeof(operand));
    const int_bounds bounds = int_bounds_of(params->output);
    const uint8_t *row = call->scratch;
    const uint8_t *weights = ns_input(call, 1).data;
    const uint8_t *tables = ns_input(call, 2).data;
    int8_t *output = ns_output(call, 0).data;
    tile t = {.rows = &row,
              .row_count = 1,
              .segments = &whole_row,
              .segment_count = 1,
              .words = words,
              .column_bytes = (size_t)words * VECTOR_BYTES};
    memset((uint8_t *)call->scratch + 4 * (words - 1), 0, 4);
    copy_operands(call->scratch, ns_input(call, 0).data, (size_t)depth, params->input_offset);
    for (int32_t unit = 0; unit < units; unit += 2 * LANES) {
        const size_t vector = (size_t)unit / LANES;
        const uint8_t *table = tables + vector * NS_VECTOR_QUANTIZED_ROWS * VECTOR_BYTES;
        t.columns = weights + vector * t.column_bytes;
        if (units - unit > LANES) {
            store_one_row(&t, table, output + unit, units - unit, &bounds, 2);
        } else {
            store_one_row(&t, table, output + unit, units - unit, &bounds, 1);
        }
    }
}

static bool is_one_small_row(const ns_vector_conv_params *params) {
    const ns_window *window = &params->window;
    const ns_nhwc to = sizes_of(params->output_shape);
    return ns_pixel_count(&to) == 1 && params->groups == 1 && window->height.size == 1 &&
           window->width.size == 1 && window->height.padding == 0 && window->width.padding == 0 &&
           (int64_t)params->input_shape[3] * to.channels / LANES < LEAST_SHARED_WORK;
}

static ns_status run_conv(const ns_call *call, bool is_float) {
    if (!is_float && is_one_small_row(call->params)) {
        run_one_row_s8(call);
        return NS_OK;
    }
    layer l = layer_of(call->params, is_float, false);
    find_operands(&l, call);
    run_layer(&l, call, convolve);
    return NS_OK;
}

static bool check_conv_s8(const ns_call *call) {
    return check_layer(call, false, false);
}

static ns_status run_conv_s8(const ns_call *call) {
    return run_conv(call, false);
}

static bool check_conv_f32(const ns_call *call) {
    return check_layer(call, true, false);
}

static ns_status run_conv_f32(const ns_call *call) {
    return run_conv(call, true);
}

#endif
