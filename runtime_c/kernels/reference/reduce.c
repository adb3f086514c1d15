/* Sums, means, norms and extremes along axes. Elements are always combined in memory order. */
#include <math.h>

#include "params/reduce.h"
#include "reference/checks.h"
#include "reference/elements.h"
#include "reference/fixed_point.h"
#include "reference/floating_point.h"
#include "reference/sum.h"
#include "reference/walk.h"

static bool groups_are_valid(const ns_call *call, const ns_groups *groups) {
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor output = ns_output(call, 0);
    ns_reach reach = {0, 0};
    const int32_t size = ns_walk_measure(&groups->reduced, &reach);
    return input.dtype == output.dtype && size >= 0 &&
           ns_walk_measure(&groups->kept, &reach) == (int32_t)output.count &&
           ns_has_count(&input, output.count, (uint32_t)size, 1) &&
           (input.count == 0 || ns_reach_is_within(reach, &input));
}

/* The index in the input of the element at `step` of an output's group. */
static int32_t member(const ns_groups *groups, uint32_t group, uint32_t step) {
    return ns_walk_offset(&groups->kept, group) + ns_walk_offset(&groups->reduced, step);
}

/* An operation uses one of the two. */
typedef struct {
    ns_sum sum;
    float folded;
} float_total;

static void fold_float(uint32_t operation, float_total *total, float x) {
    switch (operation) {
    case NS_REDUCE_MAX:
        total->folded = x > total->folded || ns_is_nan(x) ? x : total->folded;
        break;
    case NS_REDUCE_MIN:
        total->folded = x < total->folded || ns_is_nan(x) ? x : total->folded;
        break;
    case NS_REDUCE_PROD:
        total->folded *= x;
        break;
    case NS_REDUCE_L1:
        ns_sum_add(&total->sum, fabsf(x));
        break;
    case NS_REDUCE_SUM_SQUARE:
    case NS_REDUCE_L2:
        ns_sum_add(&total->sum, x * x);
        break;
    default:
        ns_sum_add(&total->sum, x);
    }
}

static float finish_float(uint32_t operation, const float_total *total, uint32_t size) {
    switch (operation) {
    case NS_REDUCE_MAX:
    case NS_REDUCE_MIN:
    case NS_REDUCE_PROD:
        return total->folded;
    case NS_REDUCE_MEAN:
        return ns_sum_value(&total->sum) / (float)size;
    case NS_REDUCE_L2:
        return sqrtf(ns_sum_value(&total->sum));
    default:
        return ns_sum_value(&total->sum);
    }
}

static bool check_reduce_f32(const ns_call *call) {
    const ns_reduce_params *params = call->params;
    return ns_has_signature(call, 1, 1, sizeof *params) && params->operation <= NS_REDUCE_L2 &&
           ns_input(call, 0).dtype == NS_DTYPE_FLOAT32 && groups_are_valid(call, &params->groups);
}

static ns_status run_reduce_f32(const ns_call *call) {
    static const float identities[] = {[NS_REDUCE_MAX] = -INFINITY,
                                       [NS_REDUCE_MIN] = INFINITY,
                                       [NS_REDUCE_PROD] = 1.0f,
                                       [NS_REDUCE_L2] = 0.0f};
    const ns_reduce_params *params = call->params;
    const ns_walk_axis row = params->groups.reduced.axes[0];
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor output = ns_output(call, 0);
    float *y = output.data;
    for (uint32_t group = 0; group < output.count; group++) {
        const uint32_t size = input.count / output.count;
        float_total total = {.folded = identities[params->operation]};
        for (uint32_t step = 0; step < size; step += row.size) {
            const float *x = (const float *)input.data + member(&params->groups, group, step);
            for (int32_t i = 0; i < (int32_t)row.size; i++) {
                fold_float(params->operation, &total, x[i * row.stride]);
            }
        }
        y[group] = finish_float(params->operation, &total, size);
    }
    return NS_OK;
}

NS_KERNEL(reference, reduce_f32, check_reduce_f32, run_reduce_f32);

static int64_t fold_int(uint32_t operation, int64_t total, int64_t x) {
    switch (operation) {
    case NS_REDUCE_MAX:
        return x > total ? x : total;
    case NS_REDUCE_MIN:
        return x < total ? x : total;
    case NS_REDUCE_PROD:
        return (int64_t)((uint64_t)total * (uint64_t)x);
    default:
        return (int64_t)((uint64_t)total + (uint64_t)x);
    }
}

static int64_t reduce_group(uint32_t operation, const ns_tensor *input, const ns_groups *groups,
                            uint32_t group, uint32_t size) {
    const ns_walk_axis row = groups->reduced.axes[0];
    int64_t total = 0;
    for (uint32_t step = 0; step < size; step += row.size) {
        const int32_t first = member(groups, group, step);
        for (uint32_t i = 0; i < row.size; i++) {
            const uint32_t index = (uint32_t)(first + (int32_t)i * row.stride);
            const int64_t x = ns_load_int(input->data, input->dtype, index);
            total = step + i == 0 ? x : fold_int(operation, total, x);
        }
    }
    return total;
}

static bool check_reduce_int(const ns_call *call) {
    const ns_reduce_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    return ns_has_signature(call, 1, 1, sizeof *params) && params->operation < NS_REDUCE_MEAN &&
           ns_is_integer(input.dtype) && input.count > 0 && groups_are_valid(call, &params->groups);
}

static ns_status run_reduce_int(const ns_call *call) {
    const ns_reduce_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor output = ns_output(call, 0);
    const uint32_t size = input.count / output.count;
    for (uint32_t group = 0; group < output.count; group++) {
        ns_store_int(output.data, output.dtype, group,
                     reduce_group(params->operation, &input, &params->groups, group, size));
    }
    return NS_OK;
}

NS_KERNEL(reference, reduce_int, check_reduce_int, run_reduce_int);

static bool check_sum_quantized(const ns_call *call) {
    const ns_sum_quantized_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    return ns_has_signature(call, 1, 1, sizeof *params) && ns_is_narrow(input.dtype) &&
           input.count > 0 && groups_are_valid(call, &params->groups) &&
           ns_multiplier_is_valid(params->multiplier);
}

static ns_status run_sum_quantized(const ns_call *call) {
    const ns_sum_quantized_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor output = ns_output(call, 0);
    const uint32_t size = input.count / output.count;
    for (uint32_t group = 0; group < output.count; group++) {
        const int64_t sum = reduce_group(NS_REDUCE_SUM, &input, &params->groups, group, size) -
                            (int64_t)params->input_zero_point * size;
        ns_store_narrow(output.data, output.dtype, group,
                        ns_requantize((int32_t)sum, params->multiplier, &params->output));
    }
    return NS_OK;
}

NS_KERNEL(reference, sum_quantized, check_sum_quantized, run_sum_quantized);

static bool is_greater(const ns_tensor *input, uint32_t a, uint32_t b) {
    if (input->dtype == NS_DTYPE_FLOAT32) {
        return ((const float *)input->data)[a] > ((const float *)input->data)[b];
    }
    return ns_load_int(input->data, input->dtype, a) > ns_load_int(input->data, input->dtype, b);
}

static bool check_arg_extreme(const ns_call *call) {
    const ns_arg_extreme_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor output = ns_output(call, 0);
    return ns_has_signature(call, 1, 1, sizeof *params) && ns_is_integer(output.dtype) &&
           (input.dtype == NS_DTYPE_FLOAT32 || ns_is_integer(input.dtype)) &&
           ns_has_count(&input, params->along.outer, params->along.size, params->along.inner) &&
           ns_has_count(&output, params->along.outer, 1, params->along.inner);
}

static ns_status run_arg_extreme(const ns_call *call) {
    const ns_arg_extreme_params *params = call->params;
    const ns_along_axis along = params->along;
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor output = ns_output(call, 0);
    for (uint32_t line = 0; line < output.count; line++) {
        const uint32_t first = line / along.inner * along.size * along.inner + line % along.inner;
        uint32_t best = params->last ? along.size - 1 : 0;
        for (uint32_t step = 1; step < along.size; step++) {
            const uint32_t i = params->last ? along.size - 1 - step : step;
            const uint32_t holder = first + best * along.inner;
            const uint32_t rival = first + i * along.inner;
            if (params->smallest ? is_greater(&input, holder, rival)
                                 : is_greater(&input, rival, holder)) {
                best = i;
            }
        }
        ns_store_int(output.data, output.dtype, line, best);
    }
    return NS_OK;
}

NS_KERNEL(reference, arg_extreme, check_arg_extreme, run_arg_extreme);

static ns_status run_product_quantized(const ns_call *call) {
    const ns_sum_quantized_params *params = call->params;
    const ns_quantized_output any_s32 = {0, {INT32_MIN, INT32_MAX}};
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor output = ns_output(call, 0);
    for (uint32_t group = 0; group < output.count; group++) {
        int64_t product = 0;
        for (uint32_t step = 0; step < input.count / output.count; step++) {
            const uint32_t index = (uint32_t)member(&params->groups, group, step);
            const int32_t x = ns_load_narrow(input.data, input.dtype, index);
            const int64_t factor = (int64_t)x - params->input_zero_point;
            product = step == 0
                          ? (int32_t)factor
                          : ns_requantize_wide(product * factor, params->multiplier, &any_s32);
        }
        ns_store_narrow(output.data, output.dtype, group,
                        ns_requantize_wide(product, params->multiplier, &params->output));
    }
    return NS_OK;
}

NS_KERNEL(reference, product_quantized, check_sum_quantized, run_product_quantized);

static bool check_mean_int(const ns_call *call) {
    const ns_tensor input = ns_input(call, 0);
    return ns_has_signature(call, 1, 1, sizeof(ns_groups)) && ns_is_integer(input.dtype) &&
           input.count > 0 && groups_are_valid(call, call->params);
}

static ns_status run_mean_int(const ns_call *call) {
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor output = ns_output(call, 0);
    const uint32_t size = input.count / output.count;
    for (uint32_t group = 0; group < output.count; group++) {
        const int64_t sum = reduce_group(NS_REDUCE_SUM, &input, call->params, group, size);
        ns_store_int(output.data, output.dtype, group, sum / size);
    }
    return NS_OK;
}

NS_KERNEL(reference, mean_int, check_mean_int, run_mean_int);
