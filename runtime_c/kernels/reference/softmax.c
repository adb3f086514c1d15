/* Softmax and its logarithm, along the last axis. */
#include <math.h>

#include "params/softmax.h"
#include "reference/checks.h"
#include "reference/curve.h"
#include "reference/elements.h"
#include "reference/fixed_point.h"
#include "reference/fixed_point_functions.h"
#include "reference/sum.h"

enum { SUM_INTEGER_BITS = 12 };

static const char sum_too_large[] = "the sum of a row's exponentials overflows";

static bool check_s8(const ns_call *call, ns_dtype output_dtype) {
    const ns_softmax_quantized_params *params = call->params;
    if (!ns_has_signature(call, 1, 1, sizeof *params) ||
        !ns_maps_rows(call, NS_DTYPE_INT8, output_dtype)) {
        return false;
    }
    const ns_multiplier multiplier = params->input_multiplier;
    return multiplier.mantissa >= 0 && multiplier.shift >= 0 && multiplier.shift <= 31 &&
           params->min_difference <= 0 &&
           params->min_difference >= -(INT32_MAX >> multiplier.shift);
}

static bool check_softmax_s8(const ns_call *call) {
    return check_s8(call, NS_DTYPE_INT8);
}

static bool check_softmax_s8_s16(const ns_call *call) {
    return check_s8(call, NS_DTYPE_INT16);
}

/* In Q0.31. */
static int32_t exp_of_difference(int32_t difference, const ns_softmax_quantized_params *params) {
    if (difference < params->min_difference) {
        return 0;
    }
    return ns_exp_of_negative(ns_rescale(difference, params->input_multiplier));
}

typedef struct {
    int32_t maximum;
    /* Of the exponentials, in Q12.19, where it saturates. The maximum contributes 1. */
    int32_t sum;
} row_totals;

static row_totals totals_of(const int8_t *input, uint32_t depth,
                            const ns_softmax_quantized_params *params) {
    row_totals totals = {INT8_MIN, 0};
    for (uint32_t i = 0; i < depth; i++) {
        totals.maximum = input[i] > totals.maximum ? input[i] : totals.maximum;
    }
    for (uint32_t i = 0; i < depth; i++) {
        const int32_t exponential = exp_of_difference(input[i] - totals.maximum, params);
        const int32_t term = ns_rounding_shift_right(exponential, SUM_INTEGER_BITS);
        totals.sum = totals.sum > INT32_MAX - term ? INT32_MAX : totals.sum + term;
    }
    return totals;
}

static ns_status run_softmax_s8(const ns_call *call) {
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor output = ns_output(call, 0);
    const uint32_t depth = (uint32_t)input.shape[input.rank - 1];
    const int32_t bits = output.dtype == NS_DTYPE_INT8 ? 8 : 16;
    const int32_t least = -(1 << (bits - 1));
    const ns_quantized_output probability = {least, {least, -least - 1}};
    const int8_t *x = input.data;
    for (uint32_t start = 0; start < input.count; start += depth) {
        const row_totals totals = totals_of(x + start, depth, call->params);
        if (totals.sum == INT32_MAX && bits == 16) {
            return ns_fail(call, sum_too_large);
        }
        ns_multiplier to_output = ns_reciprocal(totals.sum);
        to_output.shift += bits - SUM_INTEGER_BITS;
        if (to_output.shift < NS_MIN_SHIFT) {
            /* No probability exceeds half a step of the output. */
            to_output = (ns_multiplier){0, 0};
        }
        for (uint32_t i = start; i < start + depth; i++) {
            const int32_t exponential = exp_of_difference(x[i] - totals.maximum, call->params);
            ns_store_narrow(output.data, output.dtype, i,
                            ns_requantize(exponential, to_output, &probability));
        }
    }
    return NS_OK;
}

NS_KERNEL(reference, softmax_s8, check_softmax_s8, run_softmax_s8);
NS_KERNEL(reference, softmax_s8_s16, check_softmax_s8_s16, run_softmax_s8);

static ns_status run_log_softmax_s8(const ns_call *call) {
    const ns_softmax_quantized_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    const uint32_t depth = (uint32_t)input.shape[input.rank - 1];
    const int32_t lowest = -16 * (1 << 26); /* The least that the output holds, in Q5.26. */
    const int8_t *x = input.data;
    int8_t *y = ns_output(call, 0).data;
    for (uint32_t start = 0; start < input.count; start += depth) {
        const row_totals totals = totals_of(x + start, depth, params);
        if (totals.sum == INT32_MAX) {
            return ns_fail(call, sum_too_large);
        }
        const int32_t log_of_sum = ns_log_of_sum(totals.sum);
        for (uint32_t i = start; i < start + depth; i++) {
            const int32_t difference = x[i] - totals.maximum;
            const int32_t scaled = difference < params->min_difference
                                       ? lowest
                                       : ns_rescale(difference, params->input_multiplier);
            const int32_t steps =
                ns_rounding_shift_right((scaled < lowest ? lowest : scaled) - log_of_sum, 22);
            y[i] = (int8_t)ns_clamp_int(steps + INT8_MAX, (ns_int_range){INT8_MIN, INT8_MAX});
        }
    }
    return NS_OK;
}

NS_KERNEL(reference, log_softmax_s8, check_softmax_s8, run_log_softmax_s8);

static bool check_softmax_s16(const ns_call *call) {
    const ns_softmax_s16_params *params = call->params;
    const ns_tensor exponentials = ns_input(call, 1);
    const ns_tensor reciprocals = ns_input(call, 2);
    return ns_has_signature(call, 3, 1, sizeof *params) &&
           ns_maps_rows(call, NS_DTYPE_INT16, NS_DTYPE_INT16) &&
           ns_is_table(&exponentials, NS_DTYPE_INT16, NS_CURVE_POINTS) &&
           ns_is_table(&reciprocals, NS_DTYPE_INT16, NS_CURVE_POINTS) &&
           ns_multiplier_is_valid(params->input_multiplier);
}

static ns_status run_softmax_s16(const ns_call *call) {
    const ns_softmax_s16_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    const int16_t *exponentials = ns_input(call, 1).data;
    const int16_t *reciprocals = ns_input(call, 2).data;
    const uint32_t depth = (uint32_t)input.shape[input.rank - 1];
    const int16_t *x = input.data;
    int16_t *y = ns_output(call, 0).data;
    for (uint32_t start = 0; start < input.count; start += depth) {
        int32_t maximum = INT16_MIN;
        for (uint32_t i = start; i < start + depth; i++) {
            maximum = x[i] > maximum ? x[i] : maximum;
        }
        int64_t sum = 0;
        for (uint32_t i = start; i < start + depth; i++) {
            const int32_t scaled = ns_rescale(x[i] - maximum, params->input_multiplier);
            y[i] = (int16_t)ns_on_curve(exponentials, ns_wrapping_add(scaled, INT16_MAX));
            sum += y[i];
        }
        if (sum < 2 || sum > INT32_MAX) {
            return ns_fail(call, sum_too_large);
        }
        /* sum = (1 + fraction / 65536) * 2^exponent */
        const int32_t exponent = 30 - ns_headroom((int32_t)sum);
        const int32_t fraction = (int32_t)(((sum << (30 - exponent)) + (1 << 13)) >> 14) - 65536;
        const int64_t reciprocal = ns_on_curve(reciprocals, fraction + INT16_MIN);
        for (uint32_t i = start; i < start + depth; i++) {
            const int64_t share = (y[i] * reciprocal + (1 << (exponent - 1))) >> exponent;
            y[i] = (int16_t)ns_clamp_int((int32_t)share, (ns_int_range){0, INT16_MAX});
        }
    }
    return NS_OK;
}

NS_KERNEL(reference, softmax_s16, check_softmax_s16, run_softmax_s16);

static bool check_softmax_f32(const ns_call *call) {
    return ns_has_signature(call, 1, 1, sizeof(ns_softmax_float_params)) &&
           ns_maps_rows(call, NS_DTYPE_FLOAT32, NS_DTYPE_FLOAT32);
}

static void softmax_row_f32(const float *input, float *output, uint32_t depth, float beta) {
    float maximum = input[0];
    for (uint32_t i = 1; i < depth; i++) {
        maximum = input[i] > maximum ? input[i] : maximum;
    }
    ns_sum sum = {0};
    for (uint32_t i = 0; i < depth; i++) {
        output[i] = expf((input[i] - maximum) * beta);
        ns_sum_add(&sum, output[i]);
    }
    const float total = ns_sum_value(&sum);
    for (uint32_t i = 0; i < depth; i++) {
        output[i] /= total;
    }
}

static ns_status run_softmax_f32(const ns_call *call) {
    const ns_softmax_float_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    const uint32_t depth = (uint32_t)input.shape[input.rank - 1];
    const float *x = input.data;
    float *y = ns_output(call, 0).data;
    for (uint32_t start = 0; start < input.count; start += depth) {
        softmax_row_f32(x + start, y + start, depth, params->beta);
    }
    return NS_OK;
}

NS_KERNEL(reference, softmax_f32, check_softmax_f32, run_softmax_f32);

static bool check_log_softmax_f32(const ns_call *call) {
    return ns_has_signature(call, 1, 1, 0) &&
           ns_maps_rows(call, NS_DTYPE_FLOAT32, NS_DTYPE_FLOAT32);
}

static ns_status run_log_softmax_f32(const ns_call *call) {
    const ns_tensor input = ns_input(call, 0);
    const uint32_t depth = (uint32_t)input.shape[input.rank - 1];
    const float *x = input.data;
    float *y = ns_output(call, 0).data;
    for (uint32_t start = 0; start < input.count; start += depth) {
        float maximum = x[start];
        for (uint32_t i = start; i < start + depth; i++) {
            maximum = x[i] > maximum ? x[i] : maximum;
        }
        ns_sum sum = {0};
        for (uint32_t i = start; i < start + depth; i++) {
            ns_sum_add(&sum, expf(x[i] - maximum));
        }
        const float log_of_sum = logf(ns_sum_value(&sum));
        for (uint32_t i = start; i < start + depth; i++) {
            y[i] = x[i] - maximum - log_of_sum;
        }
    }
    return NS_OK;
}

NS_KERNEL(reference, log_softmax_f32, check_log_softmax_f32, run_log_softmax_f32);
