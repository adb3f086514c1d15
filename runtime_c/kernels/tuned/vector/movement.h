/* Concatenation, splitting, padding, slices and transposes, of any type. */
#ifndef NODESTEP_VECTOR_MOVEMENT_H
#define NODESTEP_VECTOR_MOVEMENT_H

#include "params/movement.h"
#include "tuned/vector/copies.h"
#include "tuned/vector/same_operands.h"
#include "tuned/vector/shares.h"
#include "tuned/vector/transpose.h"

/* Pieces share cache lines of the whole, so all of them visit about this much of it in turn. */
enum { BAND_BYTES = 16 << 10 };

static ns_status move_pieces(const ns_call *call, bool joining) {
    const ns_tensor whole = joining ? ns_output(call, 0) : ns_input(call, 0);
    if (whole.count == 0) {
        return NS_OK;
    }
    int32_t rows = 1;
    for (uint32_t axis = 0; axis < ((const ns_split_params *)call->params)->axis; axis++) {
        rows *= whole.shape[axis];
    }
    const int32_t row_bytes = (int32_t)whole.bytes / rows;
    const int32_t band = pieces(BAND_BYTES, row_bytes);
    for (int32_t left = rows; left > 0; left -= band) {
        uint8_t *in_whole = (uint8_t *)whole.data + (rows - left) * row_bytes;
        for (uint32_t k = 0; k < (joining ? call->input_count : call->output_count); k++) {
            const ns_tensor piece = joining ? ns_input(call, k) : ns_output(call, k);
            const int32_t bytes = (int32_t)piece.bytes / rows;
            uint8_t *in_piece = (uint8_t *)piece.data + (rows - left) * bytes;
            const runs r = {least(left, band), bytes, joining ? row_bytes : bytes,
                            joining ? bytes : row_bytes, NULL};
            copy_runs(joining ? in_whole : in_piece, joining ? in_piece : in_whole, &r);
            in_whole += bytes;
        }
    }
    return NS_OK;
}

static bool check_concat(const ns_call *call) {
    return runs_here(call, &ns_kernel_reference_concat);
}

static ns_status run_concat(const ns_call *call) {
    return move_pieces(call, true);
}

static bool check_split(const ns_call *call) {
    return runs_here(call, &ns_kernel_reference_split);
}

static ns_status run_split(const ns_call *call) {
    return move_pieces(call, false);
}

/* Padding with a constant. The axes after `last_axis` have none, and so move as one. */
typedef struct {
    const int32_t *before;
    const int32_t *input_shape;
    const int32_t *output_shape;
    uint32_t last_axis;
    uint8_t filler[VECTOR_BYTES];
} padding;

/* `count` runs of `bytes` bytes, `step` bytes apart. */
static void fill_runs(const padding *p, uint8_t *to, int32_t bytes, int32_t count, int32_t step) {
    const runs vectors = {bytes / VECTOR_BYTES, VECTOR_BYTES, VECTOR_BYTES, 0, NULL};
    const runs rests = {count, bytes % VECTOR_BYTES, step, 0, NULL};
    for (int32_t i = 0; vectors.count > 0 && i < count; i++) {
        copy_runs(to + i * step, p->filler, &vectors);
    }
    copy_runs(to + bytes - rests.bytes, p->filler, &rests);
}

/* Pads `count` consecutive blocks along `axis` and the later axes. */
static void pad_blocks(const padding *p, uint32_t axis, int32_t count, uint8_t *to,
                       int32_t to_bytes, const uint8_t *from, int32_t from_bytes) {
    const int32_t size = p->input_shape[axis];
    const int32_t to_step = to_bytes / p->output_shape[axis];
    const int32_t start = p->before[axis] * to_step;
    const int32_t end = start + size * to_step;
    fill_runs(p, to, start, count, to_bytes);
    if (axis == p->last_axis) {
        copy_runs(to + start, from, &(runs){count, from_bytes, to_bytes, from_bytes, NULL});
    } else {
        for (int32_t i = 0; i < count; i++) {
            pad_blocks(p, axis + 1, size, to + i * to_bytes + start, to_step, from + i * from_bytes,
                       from_bytes / size);
        }
    }
    fill_runs(p, to + end, to_bytes - end, count, to_bytes);
}

static bool check_pad(const ns_call *call) {
    const ns_pad_params *params = call->params;
    const ns_tensor x = ns_input(call, 0);
    const ns_tensor y = ns_output(call, 0);
    bool valid =
        runs_here(call, &ns_kernel_reference_pad) && params->mode == NS_PAD_CONSTANT && x.count > 0;
    for (uint32_t axis = 0; valid && axis < x.rank; axis++) {
        valid = params->before[axis] >= 0 && params->before[axis] <= y.shape[axis] - x.shape[axis];
    }
    return valid;
}

static ns_status run_pad(const ns_call *call) {
    const ns_tensor x = ns_input(call, 0);
    const ns_tensor value = ns_input(call, 1);
    const ns_tensor y = ns_output(call, 0);
    padding p = {((const ns_pad_params *)call->params)->before, x.shape, y.shape, x.rank - 1, {0}};
    while (p.last_axis > 0 && x.shape[p.last_axis] == y.shape[p.last_axis]) {
        p.last_axis--;
    }
    if (value.dtype != NS_DTYPE_NONE) {
        const int32_t bytes = (int32_t)value.bytes;
        copy_runs(p.filler, value.data, &(runs){VECTOR_BYTES / bytes, bytes, bytes, 0, NULL});
    }
    pad_blocks(&p, 0, 1, y.data, (int32_t)y.bytes, x.data, (int32_t)x.bytes);
    return NS_OK;
}

/* One loop of a strided copy. The steps are in bytes. */
typedef struct {
    int32_t size;
    ptrdiff_t to_step;
    ptrdiff_t from_step;
} copy_loop;

/* The output is contiguous along `row`, and the input along `column`. Both are at least a vector
 * long, so the last tile can overlap its neighbour. Elements have one byte or four. */
INLINE void transpose_by(uint8_t *to, const uint8_t *from, copy_loop row, copy_loop column,
                         int32_t bytes) {
    for (int32_t rows_left = column.size; rows_left > 0; rows_left -= LANES) {
        const int32_t top = least(column.size - rows_left, column.size - LANES);
        for (int32_t left = row.size; left > 0; left -= LANES) {
            const int32_t at = least(row.size - left, row.size - LANES);
            const uint8_t *source = from + at * row.from_step + top * bytes;
            uint8_t *target = to + top * column.to_step + at * bytes;
            vf square[LANES];
            UNROLLED for (int32_t i = 0; i < LANES; i++) {
                const void *line = source + i * row.from_step;
                square[i] = (vf)(bytes == 1 ? vi_load_s8(line, LANES) : vi_load(line));
            }
            transpose_vectors(square);
            UNROLLED for (int32_t i = 0; i < LANES; i++) {
                void *line = target + i * column.to_step;
                if (bytes == 1) {
                    vi_store_s8(line, (vi)square[i], LANES);
                } else {
                    vi_store(line, (vi)square[i]);
                }
            }
        }
    }
}

TARGET static void copy_plane(uint8_t *to, const uint8_t *from, copy_loop row, copy_loop column) {
    const int32_t bytes = (int32_t)row.to_step;
    const bool has_tiles = column.from_step == bytes && least(row.size, column.size) >= LANES;
    if (row.from_step == bytes) {
        const runs r = {column.size, row.size * bytes, column.to_step, column.from_step, NULL};
        copy_runs(to, from, &r);
    } else if (has_tiles && bytes == 1) {
        transpose_by(to, from, row, column, 1);
    } else if (has_tiles && bytes == 4) {
        transpose_by(to, from, row, column, 4);
    } else {
        const bool is_narrow = row.size < least(column.size, LANES);
        const copy_loop inner = is_narrow ? column : row;
        const copy_loop outer = is_narrow ? row : column;
        const runs r = {inner.size, bytes, inner.to_step, inner.from_step, NULL};
        for (int32_t i = 0; i < outer.size; i++) {
            copy_runs(to + i * outer.to_step, from + i * outer.from_step, &r);
        }
    }
}

static void copy_loops(uint8_t *to, const uint8_t *from, const copy_loop *loops, uint32_t count) {
    if (count <= 2) {
        copy_plane(to, from, loops[0], loops[1]);
        return;
    }
    const copy_loop outer = loops[count - 1];
    for (int32_t i = 0; i < outer.size; i++) {
        copy_loops(to + i * outer.to_step, from + i * outer.from_step, loops, count - 1);
    }
}

static bool check_strided_copy(const ns_call *call) {
    return runs_here(call, &ns_kernel_reference_strided_copy);
}

static ns_status run_strided_copy(const ns_call *call) {
    const ns_strided_params *params = call->params;
    const ns_tensor y = ns_output(call, 0);
    if (y.count == 0) {
        return NS_OK;
    }
    const ptrdiff_t bytes = (ptrdiff_t)ns_dtype_bytes(y.dtype);
    copy_loop loops[NS_MAX_WALK_RANK];
    loops[1] = (copy_loop){1, 0, 0};
    ptrdiff_t to_step = bytes;
    for (uint32_t i = 0; i < params->walk.rank; i++) {
        const ns_walk_axis axis = params->walk.axes[i];
        const copy_loop loop = {(int32_t)axis.size, to_step, axis.stride * bytes};
        /* The loop along which the input is contiguous belongs in the plane. */
        const uint32_t place = i > 1 && axis.stride == 1 ? 1 : i;
        loops[i] = loops[1];
        loops[place] = loop;
        to_step *= loop.size;
    }
    const uint8_t *x = ns_input(call, 0).data;
    copy_loops(y.data, x + params->start * bytes, loops, params->walk.rank);
    return NS_OK;
}

#endif
