/* Products of int8 matrices that are both known only at run time.
 *
 * Each factor is copied to scratch less its zero point, as pairs of int16: the second as
 * [vectors of columns, pairs, lanes], then the first as [rows, pairs].
 */
#ifndef NODESTEP_VECTOR_MATMUL_S8_H
#define NODESTEP_VECTOR_MATMUL_S8_H

#include "params/matmul.h"
#include "reference/checks.h"
#include "reference/walk.h"
#include "tuned/vector/results.h"
#include "tuned/vector/same_operands.h"
#include "tuned/vector/tile.h"

typedef struct {
    const ns_matmul_quantized_params *params;
    int32_t rows;
    int32_t columns;
    int32_t vectors;
    int32_t pairs;
    int32_t *a;
    int32_t *b;
    int8_t *output;
} int_product;

static int_product int_product_of(const ns_matmul_quantized_params *params) {
    const int32_t columns = (int32_t)params->shape.columns;
    return (int_product){.params = params,
                         .rows = (int32_t)params->shape.rows,
                         .columns = columns,
                         .vectors = pieces(columns, LANES),
                         .pairs = pieces((int32_t)params->shape.depth, 2)};
}

static int64_t copies_bytes(const int_product *p) {
    return capped_product(4 * (int64_t)p->pairs, (int64_t)p->vectors * LANES + p->rows);
}

/* A factor's lines are its rows or its columns, whichever run along the depth. */
typedef struct {
    const int8_t *values;
    int32_t zero_point;
    int32_t lines;
    int32_t depth;
} factor;

/* Where a line's first pair goes, if `together` lines at a time have their pairs interleaved. */
static inline int32_t *first_pair(int32_t *copy, const factor *f, int32_t line, int32_t together) {
    return copy + (line - line % together) * pieces(f->depth, 2) + line % together;
}

/* Lanes from `count` on are zero. */
INLINE vi load_centred(const factor *f, int32_t at, int32_t count) {
    if (count <= 0) {
        return (vi){0};
    }
    const vu values = (vu)vi_load_s8(f->values + at, count) - (uint32_t)f->zero_point;
    return (vi)values & lanes_below(count);
}

INLINE void scatter(int32_t *to, vi words, int32_t count, int32_t step) {
    if (step == 1 && count >= LANES) {
        vi_store(to, words);
        return;
    }
    for (int32_t lane = 0; lane < least(count, LANES); lane++) {
        to[lane * step] = words[lane];
    }
}

INLINE vi paired(vi low, vi high) {
    return (vi)(((vu)low & 0xFFFF) | (vu)high << 16);
}

/* For a factor in which each line is contiguous. */
INLINE void copy_lines(int32_t *copy, factor f, int32_t together) {
    for (int32_t line = 0; line < f.lines; line++) {
        int32_t *to = first_pair(copy, &f, line, together);
        for (int32_t k = 0; k < f.depth; k += 2 * LANES) {
            const int32_t at = line * f.depth + k;
            const int32_t count = f.depth - k;
            const vf low = (vf)load_centred(&f, at, count);
            const vf high = (vf)load_centred(&f, at + LANES, count - LANES);
            const vi pairs = paired((vi)vf_evens(low, high), (vi)vf_odds(low, high));
            scatter(to + k / 2 * together, pairs, pieces(count, 2), together);
        }
    }
}

/* For a factor in which the lines lie side by side. */
INLINE void copy_across_lines(int32_t *copy, factor f, int32_t together) {
    const int32_t line_step = together == 1 ? pieces(f.depth, 2) : 1;
    for (int32_t line = 0; line < f.lines; line += LANES) {
        int32_t *to = first_pair(copy, &f, line, together);
        const int32_t count = f.lines - line;
        for (int32_t k = 0; k < f.depth; k += 2) {
            const int32_t at = k * f.lines + line;
            const vi low = load_centred(&f, at, count);
            const vi high = k + 1 < f.depth ? load_centred(&f, at + f.lines, count) : (vi){0};
            scatter(to + k / 2 * together, paired(low, high), count, line_step);
        }
    }
}

TARGET static void copy_factor(int32_t *copy, factor f, bool along_depth, int32_t together) {
    if (along_depth) {
        copy_lines(copy, f, together);
    } else {
        copy_across_lines(copy, f, together);
    }
}

TARGET static void multiply_copies(void *context, uint32_t index, uint32_t count) {
    static const int32_t whole_row = 0;
    const int_product p = *(const int_product *)context;
    const multipliers by = multipliers_of(p.params->multiplier);
    const int_bounds bounds = int_bounds_of(p.params->output);
    const stretch mine = share_of(p.rows, TILE_ROWS, index, count);
    const uint8_t *rows[TILE_ROWS];
    tile t = {.rows = rows,
              .segments = &whole_row,
              .segment_count = 1,
              .words = p.pairs,
              .column_bytes = (size_t)p.pairs * VECTOR_BYTES};
    for (int32_t vector = 0; vector < p.vectors; vector += t.column_count) {
        t.columns = (const uint8_t *)p.b + (size_t)vector * t.column_bytes;
        t.column_count = tile_columns(p.vectors - vector);
        for (int32_t row = mine.first; row < mine.end; row += TILE_ROWS) {
            tile_sums sums;
            t.row_count = least(mine.end - row, TILE_ROWS);
            for (int32_t r = 0; r < TILE_ROWS; r++) {
                rows[r] = (const uint8_t *)(p.a + (row + least(r, t.row_count - 1)) * p.pairs);
            }
            multiply_s16(&t, &sums);
            for (int32_t r = 0; r < t.row_count; r++) {
                for (int32_t c = 0; c < t.column_count; c++) {
                    const int32_t column = (vector + c) * LANES;
                    vi_store_s8(p.output + (row + r) * p.columns + column,
                                requantize(sums.at[c][r], &by, &bounds), p.columns - column);
                }
            }
        }
    }
}

static bool check_matmul_s8(const ns_call *call) {
    const ns_matmul_quantized_params *params = call->params;
    if (!runs_here(call, &ns_kernel_reference_matmul_quantized)) {
        return false;
    }
    const int_product p = int_product_of(params);
    return ns_output(call, 0).dtype == NS_DTYPE_INT8 && ns_output_fits_s8(&params->output) &&
           copies_bytes(&p) <= call->scratch_bytes && copies_bytes(&p) <= INT32_MAX;
}

static ns_status run_matmul_s8(const ns_call *call) {
    const ns_matmul_quantized_params *params = call->params;
    const ns_matmul_params *shape = &params->shape;
    const int8_t *a = ns_input(call, 0).data;
    const int8_t *b = ns_input(call, 1).data;
    const ns_tensor output = ns_output(call, 0);
    const uint32_t size = shape->rows * shape->columns;
    int_product p = int_product_of(params);
    p.b = memset(call->scratch, 0, (size_t)copies_bytes(&p));
    p.a = p.b + p.vectors * LANES * p.pairs;
    for (uint32_t batch = 0; batch < output.count / size; batch++) {
        const factor first = {a + ns_walk_offset(&shape->a_batches, batch), params->a_zero_point,
                              p.rows, (int32_t)shape->depth};
        const factor second = {b + ns_walk_offset(&shape->b_batches, batch), params->b_zero_point,
                               p.columns, (int32_t)shape->depth};
        copy_factor(p.a, first, !shape->transpose_a, 1);
        copy_factor(p.b, second, shape->transpose_b, LANES);
        p.output = (int8_t *)output.data + batch * size;
        share_out(call, (int64_t)size * p.pairs, multiply_copies, &p);
    }
    return NS_OK;
}

#endif
