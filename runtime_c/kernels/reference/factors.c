#include "reference/factors.h"

#include "reference/checks.h"
#include "reference/elements.h"
#include "reference/walk.h"

static bool factor_is_valid(const ns_tensor *factor, const ns_walk *batches, uint32_t height,
                            uint32_t width, const ns_matmul_params *params,
                            const ns_tensor *output) {
    const uint64_t size = (uint64_t)height * width;
    if (size == 0 || size > INT32_MAX || factor->dtype != output->dtype) {
        return false;
    }
    ns_reach reach = {0, (int64_t)size - 1};
    const int32_t count = ns_walk_measure(batches, &reach);
    return count > 0 && ns_reach_is_within(reach, factor) &&
           ns_has_count(output, (uint32_t)count, params->rows, params->columns);
}

bool ns_factors_fit(const ns_matmul_params *params, const ns_tensor *a, const ns_tensor *b,
                    const ns_tensor *output) {
    return factor_is_valid(a, &params->a_batches, params->rows, params->depth, params, output) &&
           factor_is_valid(b, &params->b_batches, params->depth, params->columns, params, output);
}

static bool shapes_are_valid(const ns_call *call, const ns_matmul_params *params) {
    const ns_tensor a = ns_input(call, 0);
    const ns_tensor b = ns_input(call, 1);
    const ns_tensor output = ns_output(call, 0);
    return ns_factors_fit(params, &a, &b, &output);
}

ns_factors ns_factors_of(const ns_matmul_params *params, uint32_t row) {
    const uint32_t batch = row / params->rows;
    ns_factors result;
    result.a = (uint32_t)ns_walk_offset(&params->a_batches, batch) +
               row % params->rows * (params->transpose_a ? 1 : params->depth);
    result.a_step = params->transpose_a ? params->rows : 1;
    result.b = (uint32_t)ns_walk_offset(&params->b_batches, batch);
    result.b_step = params->transpose_b ? 1 : params->columns;
    result.column_step = params->transpose_b ? params->depth : 1;
    return result;
}

bool ns_matmul_f32_is_valid(const ns_call *call) {
    return ns_has_signature(call, 2, 1, sizeof(ns_matmul_params)) &&
           ns_output(call, 0).dtype == NS_DTYPE_FLOAT32 && shapes_are_valid(call, call->params);
}

bool ns_matmul_quantized_is_valid(const ns_call *call) {
    const ns_matmul_quantized_params *params = call->params;
    return ns_has_signature(call, 2, 1, sizeof *params) && ns_is_narrow(ns_output(call, 0).dtype) &&
           shapes_are_valid(call, &params->shape) && ns_fits_s8(params->a_zero_point) &&
           ns_fits_s8(params->b_zero_point) && ns_multiplier_is_valid(params->multiplier);
}
