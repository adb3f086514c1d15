/* Nearest-neighbour and bilinear resizing, a row of the output at a time. */
#ifndef NODESTEP_VECTOR_RESIZE_H
#define NODESTEP_VECTOR_RESIZE_H

#include "params/resize.h"
#include "tuned/vector/copies.h"
#include "tuned/vector/same_operands.h"
#include "tuned/vector/shares.h"

/* Rows are numbered through all the images. */
typedef struct {
    const ns_call *call;
    ns_tensor x;
    ns_tensor y;
    const int32_t *positions;
    const void *shares;
    int32_t input_height;
    int32_t input_width;
    int32_t height;
    int32_t width;
    int32_t inner;
    int32_t rows;
} resizing;

/* The output must not be empty. */
static resizing resizing_of(const ns_call *call) {
    const uint32_t axis = ((const ns_resize_params *)call->params)->axis;
    const ns_tensor x = ns_input(call, 0);
    const ns_tensor y = ns_output(call, 0);
    int32_t inner = 1;
    for (uint32_t later = axis + 2; later < y.rank; later++) {
        inner *= y.shape[later];
    }
    return (resizing){.call = call,
                      .x = x,
                      .y = y,
                      .positions = ns_input(call, 1).data,
                      .shares = ns_input(call, 2).data,
                      .input_height = x.shape[axis],
                      .input_width = x.shape[axis + 1],
                      .height = y.shape[axis],
                      .width = y.shape[axis + 1],
                      .inner = inner,
                      .rows = (int32_t)y.count / inner / y.shape[axis + 1]};
}

static ns_status resize(const ns_call *call, task_function task) {
    resizing r = resizing_of(call);
    share_out(call, (int64_t)r.y.count * MOVE_WORK, task, &r);
    return NS_OK;
}

static bool resizes_here(const ns_call *call, const ns_kernel *reference) {
    return runs_here(call, reference) && ns_input(call, 0).count > 0 &&
           ns_output(call, 0).count > 0;
}

static void pick_rows(void *context, uint32_t index, uint32_t count) {
    const resizing *r = context;
    const int32_t pixel_bytes = r->inner * (int32_t)ns_dtype_bytes(r->y.dtype);
    const int32_t row_bytes = r->width * pixel_bytes;
    const runs pixels = {r->width, pixel_bytes, pixel_bytes, pixel_bytes, r->positions + r->height};
    const stretch mine = share_of(r->rows, 1, index, count);
    int32_t previous = -1;
    for (int32_t row = mine.first; row < mine.end; row++) {
        const int32_t source = row / r->height * r->input_height + r->positions[row % r->height];
        uint8_t *y = (uint8_t *)r->y.data + row * row_bytes;
        if (source == previous) {
            memcpy(y, y - row_bytes, (size_t)row_bytes);
        } else {
            copy_runs(y, (const uint8_t *)r->x.data + source * r->input_width * pixel_bytes,
                      &pixels);
        }
        previous = source;
    }
}

static bool check_resize_nearest(const ns_call *call) {
    return resizes_here(call, &ns_kernel_reference_resize_nearest);
}

static ns_status run_resize_nearest(const ns_call *call) {
    return resize(call, pick_rows);
}

/* Bilinear resizing blends along rows, then between them. Each thread's scratch holds two rows of
 * the input at the output's width, as floats or as 1024ths, each with a spare vector after it. */
static int64_t blended_row_bytes(const resizing *r) {
    return ((int64_t)pieces(r->width * r->inner, LANES) + 1) * VECTOR_BYTES;
}

/* The share is that of `second`, as the table stores it. */
INLINE vi blend(vi first, vi second, vi share, bool is_float) {
    if (is_float) {
        return (vi)vf_add_product((vf)first * (1.0f - (vf)share), (vf)second, (vf)share);
    }
    const vu rise = (vu)second - (vu)first;
    return (vi)(((vu)first << NS_RESIZE_FRACTION_BITS) + rise * (vu)share);
}

/* Lanes beyond a pixel hold its neighbours, for which whole vectors are quicker than parts. */
INLINE vi input_vector(const resizing *r, int32_t at, bool is_float) {
    const int32_t available = (int32_t)r->x.count - at;
    return is_float ? (vi)vf_load_part((const float *)r->x.data + at, available)
                    : vi_load_s8((const int8_t *)r->x.data + at, available);
}

INLINE void blend_along_row(const resizing *r, int32_t source, int32_t *to, bool is_float) {
    for (int32_t column = 0; column < r->width; column++, to += r->inner) {
        const int32_t entry = r->height + column;
        const vi share = vi_load_splat((const int32_t *)r->shares + entry);
        const int32_t left = (source * r->input_width + r->positions[2 * entry]) * r->inner;
        const int32_t right = (source * r->input_width + r->positions[2 * entry + 1]) * r->inner;
        for (int32_t at = 0; at < r->inner; at += LANES) {
            vi_store(to + at, blend(input_vector(r, left + at, is_float),
                                    input_vector(r, right + at, is_float), share, is_float));
        }
    }
}

INLINE void blend_between_rows(const resizing *r, int32_t row, int32_t *const sources[2],
                               bool is_float) {
    const vi share = vi_load_splat((const int32_t *)r->shares + row % r->height);
    const int32_t length = r->width * r->inner;
    const int32_t bits = 2 * NS_RESIZE_FRACTION_BITS;
    for (int32_t at = 0, left = length; left > 0; at += LANES, left -= LANES) {
        const vi sum = blend(vi_load(sources[0] + at), vi_load(sources[1] + at), share, is_float);
        if (is_float) {
            vf_store_part((float *)r->y.data + row * length + at, (vf)sum, left);
        } else {
            /* Ties go away from zero. */
            const vi rounded = (vi)((vu)sum + (vu)(sum >> 31) + (1u << (bits - 1))) >> bits;
            vi_store_s8((int8_t *)r->y.data + row * length + at, rounded, left);
        }
    }
}

/* The two sources of a row are the same or neighbours, so odd ones can keep to one half of the
 * scratch and even ones to the other. */
INLINE void blend_rows(resizing r, uint32_t index, uint32_t count, bool is_float) {
    const int64_t row_words = blended_row_bytes(&r) / 4;
    int32_t *scratch = (int32_t *)r.call->scratch + 2 * row_words * index;
    const stretch mine = share_of(r.rows, 1, index, count);
    int32_t held[2] = {-1, -1};
    for (int32_t row = mine.first; row < mine.end; row++) {
        int32_t *sources[2];
        for (int32_t k = 0; k < 2; k++) {
            const int32_t source =
                row / r.height * r.input_height + r.positions[2 * (row % r.height) + k];
            sources[k] = scratch + source % 2 * row_words;
            if (held[source % 2] != source) {
                held[source % 2] = source;
                blend_along_row(&r, source, sources[k], is_float);
            }
        }
        blend_between_rows(&r, row, sources, is_float);
    }
}

static bool blends_here(const ns_call *call, const ns_kernel *reference) {
    if (!resizes_here(call, reference)) {
        return false;
    }
    const resizing r = resizing_of(call);
    for (int32_t row = 0; row < r.height; row++) {
        if ((uint32_t)(r.positions[2 * row + 1] - r.positions[2 * row]) > 1) {
            return false;
        }
    }
    return call->scratch_bytes >= 2 * blended_row_bytes(&r) * ns_thread_count(call);
}

TARGET static void blend_float_rows(void *context, uint32_t index, uint32_t count) {
    blend_rows(*(const resizing *)context, index, count, true);
}

static bool check_resize_linear_f32(const ns_call *call) {
    return blends_here(call, &ns_kernel_reference_resize_linear_f32);
}

static ns_status run_resize_linear_f32(const ns_call *call) {
    return resize(call, blend_float_rows);
}

TARGET static void blend_int_rows(void *context, uint32_t index, uint32_t count) {
    blend_rows(*(const resizing *)context, index, count, false);
}

static bool check_resize_linear_s8(const ns_call *call) {
    return ns_input(call, 0).dtype == NS_DTYPE_INT8 &&
           blends_here(call, &ns_kernel_reference_resize_linear_quantized);
}

static ns_status run_resize_linear_s8(const ns_call *call) {
    return resize(call, blend_int_rows);
}

#endif
