/* Softmax. Rows are often shorter than two vectors, so these kernels load and store whole vectors
 * for as long as their share of the tensor lasts. The next row overwrites the excess. */
#ifndef NODESTEP_VECTOR_SOFTMAX_H
#define NODESTEP_VECTOR_SOFTMAX_H

#include <math.h>

#include "params/softmax.h"
#include "params/softmax_axis.h"
#include "reference/checks.h"
#include "tuned/vector/curves.h"
#include "tuned/vector/long_sum.h"
#include "tuned/vector/same_operands.h"
#include "tuned/vector/shares.h"
#include "tuned/vector/transpose.h"

/* The tensors are [outer, depth, inner]. */
typedef struct {
    const void *x;
    void *y;
    int32_t outer;
    int32_t depth;
    int32_t inner;
    float beta;
    const int32_t *exponentials;
} softmax;

/* What one value costs, in vector operations. */
enum { SOFTMAX_WORK = 48 };

static ns_status share_softmax(const ns_call *call, softmax s, task_function task) {
    const ns_tensor x = ns_input(call, 0);
    if (x.count > 0) {
        s.x = x.data;
        s.y = ns_output(call, 0).data;
        s.outer = (int32_t)x.count / s.depth / s.inner;
        share_out(call, (int64_t)x.count * SOFTMAX_WORK, task, &s);
    }
    return NS_OK;
}

static int32_t last_size(const ns_call *call) {
    const ns_tensor x = ns_input(call, 0);
    return x.shape[x.rank - 1];
}

INLINE void softmax_row(const float *x, float *y, int32_t depth, int32_t available, float beta) {
    const int32_t last = (depth - 1) / LANES * LANES;
    const vi in_row = lanes_below(depth - last);
    const vf end = vf_select(in_row, vf_load_part(x + last, available - last), vf_splat(x[0]));
    vf greatest = end;
    for (int32_t at = 0; at < last; at += LANES) {
        greatest = vf_max(greatest, vf_load_part(x + at, LANES));
    }
    const float peak = vf_greatest(greatest);
    long_sum sum = {0};
    for (int32_t at = 0; at < last; at += LANES) {
        const vf term = vf_exp((vf_load_part(x + at, LANES) - peak) * beta);
        vf_store_part(y + at, term, LANES);
        long_sum_add(&sum, term);
    }
    const vf end_terms = (vf)((vi)vf_exp((end - peak) * beta) & in_row);
    const float share = 1.0f / vf_total(long_sum_value(&sum) + end_terms);
    for (int32_t at = 0; at < last; at += LANES) {
        vf_store_part(y + at, vf_load_part(y + at, LANES) * share, LANES);
    }
    vf_store_part(y + last, end_terms * share, available - last);
}

TARGET static void softmax_float_rows(void *context, uint32_t index, uint32_t count) {
    const softmax s = *(const softmax *)context;
    const stretch mine = share_of(s.outer, 1, index, count);
    for (int32_t at = mine.first * s.depth; at < mine.end * s.depth; at += s.depth) {
        softmax_row((const float *)s.x + at, (float *)s.y + at, s.depth, mine.end * s.depth - at,
                    s.beta);
    }
}

static bool check_softmax_f32(const ns_call *call) {
    return runs_here(call, &ns_kernel_reference_softmax_f32);
}

static ns_status run_softmax_f32(const ns_call *call) {
    const float beta = ((const ns_softmax_float_params *)call->params)->beta;
    const softmax s = {.depth = last_size(call), .inner = 1, .beta = beta};
    return share_softmax(call, s, softmax_float_rows);
}

/* Each lane has a softmax of its own. */
TARGET static void softmax_float_columns(void *context, uint32_t index, uint32_t count) {
    const softmax s = *(const softmax *)context;
    const int32_t vectors = pieces(s.inner, LANES);
    const int32_t block = s.depth * s.inner;
    const stretch mine = share_of(s.outer * vectors, 1, index, count);
    for (int32_t i = mine.first; i < mine.end; i++) {
        const int32_t column = i % vectors * LANES;
        const int32_t left = s.inner - column;
        const float *x = (const float *)s.x + i / vectors * block + column;
        float *y = (float *)s.y + i / vectors * block + column;
        vf peak = vf_splat(-INFINITY);
        for (int32_t at = 0; at < block; at += s.inner) {
            peak = vf_max(peak, vf_load_part(x + at, left));
        }
        long_sum sum = {0};
        for (int32_t at = 0; at < block; at += s.inner) {
            const vf term = vf_exp(vf_load_part(x + at, left) - peak);
            vf_store_part(y + at, term, left);
            long_sum_add(&sum, term);
        }
        const vf share = 1.0f / long_sum_value(&sum);
        for (int32_t at = 0; at < block; at += s.inner) {
            vf_store_part(y + at, vf_load_part(y + at, left) * share, left);
        }
    }
}

static bool check_softmax_axis_f32(const ns_call *call) {
    const ns_softmax_axis_params *params = call->params;
    return runs_here(call, &ns_kernel_reference_softmax_axis_f32) && !params->logarithm;
}

static ns_status run_softmax_axis_f32(const ns_call *call) {
    const ns_softmax_axis_params *params = call->params;
    const softmax s = {
        .depth = (int32_t)params->depth, .inner = (int32_t)params->step, .beta = 1.0f};
    return share_softmax(call, s, s.inner == 1 ? softmax_float_rows : softmax_float_columns);
}

/* The int8 kernel has no parameters. Its second input has the reference's exponential, in Q0.31,
 * of each distance below a row's maximum. */
enum { DISTANCES = 256 };

/* This many terms of a sum in Q12.19 cannot overflow, whatever the table holds. */
enum { SAFE_TERMS = 1024 };

INLINE int32_t peak_of_row(const int8_t *x, int32_t depth, int32_t available) {
    const int32_t last = (depth - 1) / LANES * LANES;
    vi greatest = (vi_load_s8(x + last, available - last) - INT8_MIN) & lanes_below(depth - last);
    greatest += INT8_MIN;
    for (int32_t at = 0; at < last; at += LANES) {
        greatest = vi_max(greatest, vi_load_s8(x + at, LANES));
    }
    return (int32_t)vf_greatest(__builtin_convertvector(greatest, vf));
}

INLINE vi exponentials_at(const softmax *s, const int8_t *x, int32_t available, int32_t peak) {
    return vi_look_up(s->exponentials, (peak - vi_load_s8(x, available)) & (DISTANCES - 1));
}

/* From Q0.31 to Q12.19. */
INLINE vi terms_of(vi exponentials) {
    return (vi)(((vu)exponentials + 2048) >> 12);
}

/* In Q12.19, where it saturates. */
INLINE int32_t sum_of_row(const softmax *s, const int8_t *x, int32_t available, int32_t peak) {
    int64_t total = 0;
    for (int32_t left = s->depth; left > 0; left -= SAFE_TERMS) {
        const int32_t first = s->depth - left;
        const int32_t count = least(left, SAFE_TERMS);
        vi sum = vi_splat(0);
        for (int32_t i = 0; i < count; i += LANES) {
            const vi found = exponentials_at(s, x + first + i, available - first - i, peak);
            sum += terms_of(found) & lanes_below(count - i);
        }
        total += vi_total(sum);
    }
    return total < INT32_MAX ? (int32_t)total : INT32_MAX;
}

/* What takes the exponentials of each of several rows to 256ths of their sum. */
typedef struct {
    vi mantissa;
    vi right_shift;
} row_shares;

/* ns_reciprocal, a row in each lane. */
INLINE row_shares shares_of_sums(vi sums) {
    vi right_shift = vi_splat(34);
    UNROLLED for (int32_t bits = 8; bits > 0; bits /= 2) {
        const vi shift = (sums < INT32_C(1) << (31 - bits)) & bits;
        sums <<= shift;
        right_shift -= shift;
    }
    vu estimate = 1515870810 + (vu)vi_high_multiply(sums, vi_splat(-1010580540));
    UNROLLED for (int32_t step = 0; step < 3; step++) {
        const vu error = (1 << 29) - (vu)vi_high_multiply(sums, (vi)estimate);
        estimate += (vu)vi_high_multiply((vi)estimate, (vi)error) << 2;
    }
    const vi saturates = (vi)estimate >= 1 << 30;
    const vi mantissa = ((vi)(estimate << 1) | saturates) & INT32_MAX;
    /* Beyond that shift, no probability exceeds half a step. */
    return (row_shares){mantissa & (right_shift < 32), vi_min(right_shift, vi_splat(31))};
}

INLINE vi probabilities_of(vi exponentials, row_shares shares) {
    const vu doubled =
        (vu)vi_high_multiply(exponentials, shares.mantissa) >> (vu)(shares.right_shift - 1);
    return vi_min((vi)((doubled + 1) >> 1) + INT8_MIN, vi_splat(INT8_MAX));
}

TARGET static void transpose_square(vi rows[LANES]) {
    vf square[LANES];
    UNROLLED for (int32_t i = 0; i < LANES; i++) {
        square[i] = (vf)rows[i];
    }
    transpose_vectors(square);
    UNROLLED for (int32_t i = 0; i < LANES; i++) {
        rows[i] = (vi)square[i];
    }
}

/* LANES rows of at most two vectors, turned so that each has a lane. A whole vector must remain
 * after them. */
INLINE void softmax_short_rows(const softmax *s, const int8_t *x, int8_t *y) {
    vi columns[2 * LANES];
    for (int32_t first = 0; first < s->depth; first += LANES) {
        for (int32_t row = 0; row < LANES; row++) {
            columns[first + row] = vi_load_s8(x + row * s->depth + first, LANES);
        }
        transpose_square(columns + first);
    }
    vi peaks = vi_splat(INT8_MIN);
    for (int32_t i = 0; i < s->depth; i++) {
        peaks = vi_max(peaks, columns[i]);
    }
    vi sums = vi_splat(0);
    for (int32_t i = 0; i < s->depth; i++) {
        columns[i] = vi_look_up(s->exponentials, peaks - columns[i]);
        sums += terms_of(columns[i]);
    }
    const row_shares shares = shares_of_sums(sums);
    for (int32_t i = 0; i < s->depth; i++) {
        columns[i] = probabilities_of(columns[i], shares);
    }
    /* The rows' ends go first, since their excess lands on the next rows' starts. */
    for (int32_t first = s->depth > LANES ? LANES : 0; first >= 0; first -= LANES) {
        transpose_square(columns + first);
        for (int32_t row = 0; row < LANES; row++) {
            vi_store_s8(y + row * s->depth + first, columns[first + row], LANES);
        }
    }
}

TARGET static void softmax_int_rows(void *context, uint32_t index, uint32_t count) {
    const softmax s = *(const softmax *)context;
    const stretch mine = share_of(s.outer, LANES, index, count);
    const int32_t end = mine.end * s.depth;
    const int8_t *x = s.x;
    int8_t *y = s.y;
    for (int32_t left = mine.end - mine.first; left > 0; left -= LANES) {
        const int32_t rows = least(left, LANES);
        const int32_t first = end - left * s.depth;
        if (s.depth <= 2 * LANES && (left - rows) * s.depth >= LANES) {
            softmax_short_rows(&s, x + first, y + first);
            continue;
        }
        int32_t peaks[LANES], sums[LANES] = {0};
        for (int32_t row = 0, at = first; row < rows; row++, at += s.depth) {
            peaks[row] = peak_of_row(x + at, s.depth, end - at);
        }
        for (int32_t row = 0, at = first; row < rows; row++, at += s.depth) {
            sums[row] = sum_of_row(&s, x + at, end - at, peaks[row]);
        }
        const row_shares shares = shares_of_sums(vi_load(sums));
        for (int32_t row = 0; row < rows; row++) {
            const row_shares own = {vi_splat(shares.mantissa[row]),
                                    vi_splat(shares.right_shift[row])};
            for (int32_t rest = s.depth; rest > 0; rest -= LANES) {
                const int32_t at = first + (row + 1) * s.depth - rest;
                const vi terms = exponentials_at(&s, x + at, end - at, peaks[row]);
                vi_store_s8(y + at, probabilities_of(terms, own), end - at);
            }
        }
    }
}

static bool check_softmax_s8(const ns_call *call) {
    const ns_tensor exponentials = ns_input(call, 1);
    return cpu_has_instructions() && ns_has_signature(call, 2, 1, 0) &&
           ns_maps_rows(call, NS_DTYPE_INT8, NS_DTYPE_INT8) &&
           ns_is_table(&exponentials, NS_DTYPE_INT32, DISTANCES);
}

static ns_status run_softmax_s8(const ns_call *call) {
    const softmax s = {
        .depth = last_size(call), .inner = 1, .exponentials = ns_input(call, 1).data};
    return share_softmax(call, s, softmax_int_rows);
}

#endif
