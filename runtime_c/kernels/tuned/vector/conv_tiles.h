/* The tiles of a channels-last layer, from their sums to the values that are stored. */
#ifndef NODESTEP_VECTOR_CONV_TILES_H
#define NODESTEP_VECTOR_CONV_TILES_H

#include "tuned/vector/byte_results.h"
#include "tuned/vector/layer.h"
#include "tuned/vector/tile.h"

INLINE vi bias_in(const uint8_t *table) {
    return vi_load(table + NS_VECTOR_BIAS * VECTOR_BYTES);
}

INLINE multipliers multipliers_in(const uint8_t *table) {
    return multipliers_from(vi_load(table + NS_VECTOR_MANTISSA * VECTOR_BYTES),
                            vi_load(table + NS_VECTOR_LEFT_SHIFT * VECTOR_BYTES),
                            vi_load(table + NS_VECTOR_RIGHT_SHIFT * VECTOR_BYTES));
}

/* Whether `store_doubled` suits each of so many vectors of a channel table. */
TARGET static bool all_can_double(const uint8_t *table, int32_t vectors) {
    vi obstacles = {0};
    for (int32_t i = 0; i < vectors; i++, table += NS_VECTOR_QUANTIZED_ROWS * VECTOR_BYTES) {
        const multipliers by = multipliers_in(table);
        obstacles |= cannot_double(&by);
    }
    return !vi_any(obstacles);
}

/* Where a tile's results go. */
typedef struct {
    const uint8_t *table;
    size_t at;        /* The first element in the output. */
    int32_t channels; /* How many its group has left. */
} destination;

/* The bias comes last, as in TFLite Micro: a sum that began with it would round at every term. */
INLINE void store_floats(float *to, size_t stride, int32_t count, const vf *sums, vf bias, int rows,
                         int32_t stored, const float_bounds *bounds) {
    if (stored == rows && count >= LANES) {
        UNROLLED for (int r = 0; r < rows; r++, to += stride) {
            vf_store_part(to, clamp_float(sums[r] + bias, bounds), LANES);
        }
        return;
    }
    UNROLLED for (int r = 0; r < rows; r++) {
        if (r < stored) {
            vf_store_part(to + (size_t)r * stride, clamp_float(sums[r] + bias, bounds), count);
        }
    }
}

/* The usual tiles, for `count` pixels. Their sums go straight from the registers to the output. */
INLINE void convolve_tiles(const layer *l, tile t, destination d, int32_t count, bool is_float,
                           int columns) {
    const size_t stride = (size_t)l->steps.pixel;
    const size_t table_step = (size_t)channel_rows(is_float) * VECTOR_BYTES;
    const float_bounds reals = float_bounds_of(l->params->range);
    const byte_bounds bytes = byte_bounds_of(l->params->output);
    uint8_t *output = l->output;
    for (; count > 0; count -= TILE_ROWS, t.rows += TILE_ROWS, d.at += TILE_ROWS * stride) {
        const int32_t rows = least(count, TILE_ROWS);
        running_sums s;
        UNROLLED for (int c = 0; c < columns; c++) {
            const vi bias = bias_in(d.table + (size_t)c * table_step);
            UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
                s.floats[c][r] = (vf){0};
                s.ints[c][r] = bias;
            }
        }
        add_tile(&t, &s, is_float ? FLOATS : OPERANDS, TILE_ROWS, columns);
        UNROLLED for (int c = 0; c < columns; c++) {
            const size_t at = d.at + (size_t)c * LANES;
            const int32_t lanes = c + 1 < columns ? LANES : d.channels - c * LANES;
            if (is_float) {
                const vf bias = (vf)bias_in(d.table + (size_t)c * table_step);
                store_floats((float *)(void *)output + at, stride, lanes, s.floats[c], bias,
                             TILE_ROWS, rows, &reals);
            } else {
                const multipliers by = multipliers_in(d.table + (size_t)c * table_step);
                store_doubled((int8_t *)output + at, stride, lanes, s.ints[c], TILE_ROWS, rows, &by,
                              &bytes);
            }
        }
        t.ahead += t.ahead_step * (t.column_bytes / VECTOR_BYTES);
    }
}

INLINE void convolve_columns(const layer *l, const tile *t, const destination *d, int32_t count,
                             bool is_float) {
    if (t->column_count == TILE_VECTORS) {
        convolve_tiles(l, *t, *d, count, is_float, TILE_VECTORS);
    } else if (t->column_count == 1 || TILE_VECTORS == 2) {
        convolve_tiles(l, *t, *d, count, is_float, 1);
    } else {
        convolve_tiles(l, *t, *d, count, is_float, 2);
    }
}

MICRO_KERNEL convolve_f32(const layer *l, const tile *t, const destination *d, int32_t count) {
    convolve_columns(l, t, d, count, true);
}

MICRO_KERNEL convolve_s8(const layer *l, const tile *t, const destination *d, int32_t count) {
    convolve_columns(l, t, d, count, false);
}

/* Any one tile, by way of memory. */
TARGET static void convolve_any_tile(const layer *l, const tile *t, const destination *d) {
    const size_t stride = (size_t)l->steps.pixel;
    const float_bounds reals = float_bounds_of(l->params->range);
    const int_bounds ints = int_bounds_of(l->params->output);
    const uint8_t *table = d->table;
    tile_sums sums;
    if (l->is_float) {
        (l->is_depthwise ? multiply_lanes_f32 : multiply_f32_in_parts)(t, &sums);
    } else {
        (l->is_depthwise ? multiply_lanes_s8 : multiply_s8)(t, &sums);
    }
    for (int32_t c = 0; c < t->column_count; c++) {
        const vi bias = bias_in(table);
        const int32_t lanes = d->channels - c * LANES;
        const size_t at = d->at + (size_t)c * LANES;
        if (l->is_float) {
            float *to = (float *)(void *)l->output + at;
            for (int32_t r = 0, rows = t->row_count; r < rows; r++) {
                vf_store_part(to + (size_t)r * stride,
                              clamp_float((vf)sums.at[c][r] + (vf)bias, &reals), lanes);
            }
        } else {
            const multipliers by = multipliers_in(table);
            int8_t *to = (int8_t *)l->output + at;
            for (int32_t r = 0, rows = t->row_count; r < rows; r++) {
                vi_store_s8(to + (size_t)r * stride,
                            requantize(vi_wrapping_add(sums.at[c][r], bias), &by, &ints), lanes);
            }
        }
        table += channel_rows(l->is_float) * VECTOR_BYTES;
    }
}

#endif
