/* Sums and means over adjacent axes. */
#ifndef NODESTEP_VECTOR_REDUCE_H
#define NODESTEP_VECTOR_REDUCE_H

#include "reference/checks.h"
#include "tuned/vector/groups.h"
#include "tuned/vector/long_sum.h"
#include "tuned/vector/results.h"
#include "tuned/vector/same_operands.h"

static ns_status reduce(const ns_call *call, const ns_groups *groups, task_function task) {
    grouping g = grouping_of(call, groups->reduced.axes[0]);
    share_out(call, (int64_t)ns_input(call, 0).count * MOVE_WORK, task, &g);
    return NS_OK;
}

TARGET static void reduce_floats(void *context, uint32_t index, uint32_t count) {
    const grouping g = *(const grouping *)context;
    const bool is_mean = ((const ns_reduce_params *)g.params)->operation == NS_REDUCE_MEAN;
    const float divisor = is_mean ? (float)g.size : 1.0f;
    const stretch mine = share_of(output_vectors(&g), 1, index, count);
    for (int32_t i = mine.first; i < mine.end; i++) {
        const output_vector v = output_vector_at(&g, i);
        const float *x = (const float *)g.x + v.input;
        float *y = (float *)g.y.data + v.output;
        if (g.inner == 1) {
            for (int32_t row = 0; row < v.count; row++) {
                y[row] = row_total(x + row * g.size, g.size, 0.0f, false) / divisor;
            }
            continue;
        }
        long_sum sum = {0};
        for (int32_t step = 0; step < g.size; step++) {
            long_sum_add(&sum, vf_load_part(x + step * g.inner, v.count));
        }
        vf_store_part(y, long_sum_value(&sum) / divisor, v.count);
    }
}

static bool check_reduce_f32(const ns_call *call) {
    const ns_reduce_params *params = call->params;
    return runs_here(call, &ns_kernel_reference_reduce_f32) &&
           (params->operation == NS_REDUCE_SUM || params->operation == NS_REDUCE_MEAN) &&
           groups_suit_vectors(call, &params->groups);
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
    const grouping g = *(const grouping *)context;
    const ns_sum_quantized_params *params = g.params;
    const multipliers by = multipliers_of(params->multiplier);
    const int_bounds bounds = int_bounds_of(params->output);
    const uint32_t excess = (uint32_t)params->input_zero_point * (uint32_t)g.size;
    const stretch mine = share_of(output_vectors(&g), 1, index, count);
    for (int32_t i = mine.first; i < mine.end; i++) {
        const output_vector v = output_vector_at(&g, i);
        const int8_t *x = (const int8_t *)g.x + v.input;
        const int32_t available = g.outer * g.size * g.inner - v.input;
        const vi sums = g.inner == 1 ? sums_of_rows(x, available, v.count, g.size)
                                     : sums_of_columns(x, available, g.size, g.inner);
        vi_store_s8((int8_t *)g.y.data + v.output,
                    requantize((vi)((vu)sums - excess), &by, &bounds), v.count);
    }
}

static bool check_sum_s8(const ns_call *call) {
    const ns_sum_quantized_params *params = call->params;
    return runs_here(call, &ns_kernel_reference_sum_quantized) &&
           ns_input(call, 0).dtype == NS_DTYPE_INT8 && ns_output_fits_s8(&params->output) &&
           groups_suit_vectors(call, &params->groups);
}

static ns_status run_sum_s8(const ns_call *call) {
    return reduce(call, &((const ns_sum_quantized_params *)call->params)->groups, reduce_ints);
}

#endif
