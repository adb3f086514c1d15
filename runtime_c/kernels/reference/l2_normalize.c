/* Scales each row along the last axis to a length of one. */
#include <math.h>

#include "params/softmax.h"
#include "reference/checks.h"
#include "reference/fixed_point.h"
#include "reference/fixed_point_functions.h"
#include "reference/sum.h"

static bool check_l2_normalize_f32(const ns_call *call) {
    return ns_has_signature(call, 1, 1, 0) &&
           ns_maps_rows(call, NS_DTYPE_FLOAT32, NS_DTYPE_FLOAT32);
}

static ns_status run_l2_normalize_f32(const ns_call *call) {
    const float least_length = 1e-6f;
    const ns_tensor input = ns_input(call, 0);
    const uint32_t depth = (uint32_t)input.shape[input.rank - 1];
    const float *x = input.data;
    float *y = ns_output(call, 0).data;
    for (uint32_t start = 0; start < input.count; start += depth) {
        ns_sum squares = {0};
        for (uint32_t i = start; i < start + depth; i++) {
            ns_sum_add(&squares, x[i] * x[i]);
        }
        const float length = sqrtf(ns_sum_value(&squares));
        for (uint32_t i = start; i < start + depth; i++) {
            y[i] = x[i] / (length < least_length ? least_length : length);
        }
    }
    return NS_OK;
}

NS_KERNEL(reference, l2_normalize_f32, check_l2_normalize_f32, run_l2_normalize_f32);

static bool check_l2_normalize_s8(const ns_call *call) {
    const ns_l2_normalize_params *params = call->params;
    return ns_has_signature(call, 1, 1, sizeof *params) &&
           ns_maps_rows(call, NS_DTYPE_INT8, NS_DTYPE_INT8) && ns_fits_s8(params->input_zero_point);
}

static ns_status run_l2_normalize_s8(const ns_call *call) {
    const int32_t zero_point = ((const ns_l2_normalize_params *)call->params)->input_zero_point;
    const ns_quantized_output unit = {0, {INT8_MIN, INT8_MAX}};
    const ns_tensor input = ns_input(call, 0);
    const uint32_t depth = (uint32_t)input.shape[input.rank - 1];
    const int8_t *x = input.data;
    int8_t *y = ns_output(call, 0).data;
    for (uint32_t start = 0; start < input.count; start += depth) {
        int32_t squares = 0;
        for (uint32_t i = start; i < start + depth; i++) {
            squares = ns_wrapping_add(squares, (x[i] - zero_point) * (x[i] - zero_point));
        }
        ns_multiplier to_output = ns_inverse_root(squares);
        to_output.shift += 7;
        for (uint32_t i = start; i < start + depth; i++) {
            y[i] = (int8_t)ns_requantize(x[i] - zero_point, to_output, &unit);
        }
    }
    return NS_OK;
}

NS_KERNEL(reference, l2_normalize_s8, check_l2_normalize_s8, run_l2_normalize_s8);
