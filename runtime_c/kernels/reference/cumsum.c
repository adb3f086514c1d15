/* Running sums: along one axis, and across inputs. */
#include "params/reduce.h"
#include "reference/checks.h"
#include "reference/elements.h"
#include "reference/fixed_point.h"
#include "reference/sum.h"
#include "reference/walk.h"

static bool shapes_are_valid(const ns_call *call, const ns_along_axis *along, ns_dtype dtype) {
    const ns_tensor input = ns_input(call, 0);
    return ns_maps(call, dtype, dtype) && input.count > 0 &&
           ns_has_count(&input, along->outer, along->size, along->inner);
}

/* The element at `step` of a line along the axis, in the order of summing. */
static uint32_t index_at(const ns_cumsum_params *params, uint32_t line, uint32_t step) {
    const ns_along_axis along = params->along;
    const uint32_t position = params->reverse ? along.size - 1 - step : step;
    return (line / along.inner * along.size + position) * along.inner + line % along.inner;
}

static bool check_cumsum_f32(const ns_call *call) {
    const ns_cumsum_params *params = call->params;
    return ns_has_signature(call, 1, 1, sizeof *params) &&
           shapes_are_valid(call, &params->along, NS_DTYPE_FLOAT32);
}

static ns_status run_cumsum_f32(const ns_call *call) {
    const ns_cumsum_params *params = call->params;
    const float *x = ns_input(call, 0).data;
    float *y = ns_output(call, 0).data;
    for (uint32_t line = 0; line < params->along.outer * params->along.inner; line++) {
        ns_sum sum = {0};
        for (uint32_t step = 0; step < params->along.size; step++) {
            const uint32_t i = index_at(params, line, step);
            const float before = ns_sum_value(&sum);
            ns_sum_add(&sum, x[i]);
            y[i] = params->exclusive ? before : ns_sum_value(&sum);
        }
    }
    return NS_OK;
}

NS_KERNEL(reference, cumsum_f32, check_cumsum_f32, run_cumsum_f32);

static bool check_cumsum_int(const ns_call *call) {
    const ns_cumsum_params *params = call->params;
    const ns_dtype dtype = ns_input(call, 0).dtype;
    return ns_has_signature(call, 1, 1, sizeof *params) && ns_is_integer(dtype) &&
           shapes_are_valid(call, &params->along, dtype);
}

static ns_status run_cumsum_int(const ns_call *call) {
    const ns_cumsum_params *params = call->params;
    const ns_tensor x = ns_input(call, 0);
    const ns_tensor y = ns_output(call, 0);
    for (uint32_t line = 0; line < params->along.outer * params->along.inner; line++) {
        uint64_t sum = 0; /* Unsigned, so that it wraps. */
        for (uint32_t step = 0; step < params->along.size; step++) {
            const uint32_t i = index_at(params, line, step);
            const uint64_t next = sum + (uint64_t)ns_load_int(x.data, x.dtype, i);
            ns_store_int(y.data, y.dtype, i, (int64_t)(params->exclusive ? sum : next));
            sum = next;
        }
    }
    return NS_OK;
}

NS_KERNEL(reference, cumsum_int, check_cumsum_int, run_cumsum_int);

static bool sum_is_valid(const ns_running_sum_params *params) {
    return ns_fits_s8(params->input_zero_point) && ns_multiplier_is_valid(params->multiplier);
}

static int32_t add_s8(const ns_running_sum_params *params, int32_t sum, int8_t x) {
    return ns_wrapping_add(sum, (x - params->input_zero_point) * (1 << NS_RUNNING_SUM_BITS));
}

static bool check_cumsum_s8(const ns_call *call) {
    const ns_cumsum_quantized_params *params = call->params;
    return ns_has_signature(call, 1, 1, sizeof *params) && sum_is_valid(&params->sum) &&
           shapes_are_valid(call, &params->order.along, NS_DTYPE_INT8);
}

static ns_status run_cumsum_s8(const ns_call *call) {
    const ns_cumsum_quantized_params *params = call->params;
    const ns_cumsum_params *order = &params->order;
    const int8_t *x = ns_input(call, 0).data;
    int8_t *y = ns_output(call, 0).data;
    for (uint32_t line = 0; line < order->along.outer * order->along.inner; line++) {
        int32_t sum = params->sum.start;
        for (uint32_t step = 0; step < order->along.size; step++) {
            const uint32_t i = index_at(order, line, step);
            const int32_t next = add_s8(&params->sum, sum, x[i]);
            y[i] = (int8_t)ns_requantize(order->exclusive ? sum : next, params->sum.multiplier,
                                         &params->sum.output);
            sum = next;
        }
    }
    return NS_OK;
}

NS_KERNEL(reference, cumsum_s8, check_cumsum_s8, run_cumsum_s8);

static bool terms_are_valid(const ns_call *call, ns_dtype dtype, uint32_t params_bytes) {
    const ns_tensor output = ns_output(call, 0);
    for (uint32_t k = 0; k < call->input_count; k++) {
        const ns_tensor term = ns_input(call, k);
        if (term.dtype != dtype || term.count != output.count) {
            return false;
        }
    }
    return ns_has_signature(call, call->input_count, 1, params_bytes) && output.dtype == dtype;
}

static bool check_add_n_f32(const ns_call *call) {
    return terms_are_valid(call, NS_DTYPE_FLOAT32, 0);
}

static ns_status run_add_n_f32(const ns_call *call) {
    const ns_tensor output = ns_output(call, 0);
    float *y = output.data;
    for (uint32_t k = 0; k < call->input_count; k++) {
        const float *x = ns_input(call, k).data;
        for (uint32_t i = 0; i < output.count; i++) {
            y[i] = k == 0 ? x[i] : y[i] + x[i];
        }
    }
    return NS_OK;
}

NS_KERNEL(reference, add_n_f32, check_add_n_f32, run_add_n_f32);

static bool check_add_n_s32(const ns_call *call) {
    return terms_are_valid(call, NS_DTYPE_INT32, 0);
}

static ns_status run_add_n_s32(const ns_call *call) {
    const ns_tensor output = ns_output(call, 0);
    for (uint32_t i = 0; i < output.count; i++) {
        int32_t sum = 0;
        for (uint32_t k = 0; k < call->input_count; k++) {
            sum = ns_wrapping_add(sum, ((const int32_t *)ns_input(call, k).data)[i]);
        }
        ((int32_t *)output.data)[i] = sum;
    }
    return NS_OK;
}

NS_KERNEL(reference, add_n_s32, check_add_n_s32, run_add_n_s32);

static bool check_add_n_s8(const ns_call *call) {
    return terms_are_valid(call, NS_DTYPE_INT8, sizeof(ns_running_sum_params)) &&
           sum_is_valid(call->params);
}

static ns_status run_add_n_s8(const ns_call *call) {
    const ns_running_sum_params *params = call->params;
    const ns_tensor output = ns_output(call, 0);
    for (uint32_t i = 0; i < output.count; i++) {
        int32_t sum = params->start;
        for (uint32_t k = 0; k < call->input_count; k++) {
            sum = add_s8(params, sum, ((const int8_t *)ns_input(call, k).data)[i]);
        }
        ((int8_t *)output.data)[i] =
            (int8_t)ns_requantize(sum, params->multiplier, &params->output);
    }
    return NS_OK;
}

NS_KERNEL(reference, add_n_s8, check_add_n_s8, run_add_n_s8);
