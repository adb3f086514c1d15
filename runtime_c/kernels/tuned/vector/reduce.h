/* Sums and means over adjacent axes. */
#ifndef NODESTEP_VECTOR_REDUCE_H
#define NODESTEP_VECTOR_REDUCE_H

#include "params/reduce.h"
#include "params/vector_functions.h"
#include "reference/checks.h"
#include "tuned/vector/long_sum.h"
#include "tuned/vector/results.h"
#include "tuned/vector/same_operands.h"
#include "tuned/vector/shares.h"

/* The input is [outer, size, inner], and the output [outer, inner]. */
typedef struct {
    const void *params;
    const void *x;
    void *y;
    int32_t outer;
    int32_t size;
    int32_t inner;
} summation;

/* Outputs that are made together: of consecutive rows if `inner` is 1, and otherwise of one. */
typedef struct {
    int32_t input; /* The index of the first. */
    int32_t output;
    int32_t count;
} output_vector;

static int32_t output_vectors(const summation *r) {
    return r->inner == 1 ? pieces(r->outer, LANES) : r->outer * pieces(r->inner, LANES);
}

static inline output_vector output_vector_at(const summation *r, int32_t index) {
    if (r->inner == 1) {
        const int32_t row = index * LANES;
        return (output_vector){row * r->size, row, least(r->outer - row, LANES)};
    }
    const int32_t row = index / pieces(r->inner, LANES);
    const int32_t column = index % pieces(r->inner, LANES) * LANES;
    return (output_vector){row * r->size * r->inner + column, row * r->inner + column,
                           least(r->inner - column, LANES)};
}

static bool axes_are_adjacent(const ns_call *call, const ns_groups *groups) {
    const int32_t inner = groups->reduced.axes[0].stride;
    return ns_input(call, 0).count > 0 && groups->reduced.rank == 1 && inner > 0 &&
           ns_output(call, 0).count % (uint32_t)inner == 0;
}

static ns_status reduce(const ns_call *call, const ns_groups *groups, task_function task) {
    const ns_tensor x = ns_input(call, 0);
    const ns_tensor y = ns_output(call, 0);
    const ns_walk_axis axis = groups->reduced.axes[0];
    summation r = {call->params,       x.data,     y.data, (int32_t)y.count / axis.stride,
                   (int32_t)axis.size, axis.stride};
    share_out(call, (int64_t)x.count * MOVE_WORK, task, &r);
    return NS_OK;
}

TARGET static void reduce_floats(void *context, uint32_t index, uint32_t count) {
    const summation r = *(const summation *)context;
    const bool is_mean = ((const ns_reduce_params *)r.params)->operation == NS_REDUCE_MEAN;
    const float divisor = is_mean ? (float)r.size : 1.0f;
    const stretch mine = share_of(output_vectors(&r), 1, index, count);
    for (int32_t i = mine.first; i < mine.end; i++) {
        const output_vector v = output_vector_at(&r, i);
        const float *x = (const float *)r.x + v.input;
        float *y = (float *)r.y + v.output;
        if (r.inner == 1) {
            for (int32_t row = 0; row < v.count; row++) {
                y[row] = row_total(x + row * r.size, r.size, 0.0f, false) / divisor;
            }
            continue;
        }
        long_sum sum = {0};
        for (int32_t step = 0; step < r.size; step++) {
            long_sum_add(&sum, vf_load_part(x + step * r.inner, v.count));
        }
        vf_store_part(y, long_sum_value(&sum) / divisor, v.count);
    }
}

static bool check_reduce_f32(const ns_call *call) {
    const ns_reduce_params *params = call->params;
    return runs_here(call, &ns_kernel_reference_reduce_f32) &&
           (params->operation == NS_REDUCE_SUM || params->operation == NS_REDUCE_MEAN) &&
           axes_are_adjacent(call, &params->groups);
}

static ns_status run_reduce_f32(const ns_call *call) {
    return reduce(call, &((const ns_reduce_params *)call->params)->groups, reduce_floats);
}

/* These two load whole vectors wherever the input has them, which is quicker than a part. */
INLINE vi sums_of_rows(const int8_t *x, int32_t available, int32_t rows, int32_t size) {
    vi totals = vi_splat(0);
    for (int32_t row = 0; row < rows; row++) {
        vi sum = vi_splat(0);
        int32_t at = row * size, left = size;
        for (; left > LANES; at += LANES, left -= LANES) {
            sum += vi_load_s8(x + at, LANES);
        }
        sum += vi_load_s8(x + at, available - at) & lanes_below(left);
        totals |= vi_splat(vi_total(sum)) & (lane_numbers() == row);
    }
    return totals;
}

INLINE vi sums_of_columns(const int8_t *x, int32_t available, int32_t size, int32_t inner) {
    vi sum = vi_splat(0);
    for (int32_t step = 0; step < size; step++) {
        sum += vi_load_s8(x + step * inner, available - step * inner);
    }
    return sum;
}

TARGET static void reduce_ints(void *context, uint32_t index, uint32_t count) {
    const summation r = *(const summation *)context;
    const ns_sum_quantized_params *params = r.params;
    const multipliers by = multipliers_of(params->multiplier);
    const int_bounds bounds = int_bounds_of(params->output);
    const uint32_t excess = (uint32_t)params->input_zero_point * (uint32_t)r.size;
    const stretch mine = share_of(output_vectors(&r), 1, index, count);
    for (int32_t i = mine.first; i < mine.end; i++) {
        const output_vector v = output_vector_at(&r, i);
        const int8_t *x = (const int8_t *)r.x + v.input;
        const int32_t available = r.outer * r.size * r.inner - v.input;
        const vi sums = r.inner == 1 ? sums_of_rows(x, available, v.count, r.size)
                                     : sums_of_columns(x, available, r.size, r.inner);
        vi_store_s8((int8_t *)r.y + v.output, requantize((vi)((vu)sums - excess), &by, &bounds),
                    v.count);
    }
}

static bool check_sum_s8(const ns_call *call) {
    const ns_sum_quantized_params *params = call->params;
    return runs_here(call, &ns_kernel_reference_sum_quantized) &&
           ns_input(call, 0).dtype == NS_DTYPE_INT8 && ns_output_fits_s8(&params->output) &&
           axes_are_adjacent(call, &params->groups) &&
           params->groups.reduced.axes[0].size <= NS_VECTOR_MOST_SUMMED;
}

static ns_status run_sum_s8(const ns_call *call) {
    return reduce(call, &((const ns_sum_quantized_params *)call->params)->groups, reduce_ints);
}

#endif
