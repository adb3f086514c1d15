/* Element-wise arithmetic and comparisons of floats, and of integers that are not quantized. */
#include <math.h>

#include "params/binary.h"
#include "reference/broadcast.h"
#include "reference/checks.h"
#include "reference/elements.h"
#include "reference/floating_point.h"

static float floor_mod(float a, float b) {
    const float remainder = fmodf(a, b);
    return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

static float combine_floats(uint32_t operation, float a, float b) {
    switch (operation) {
    case NS_BINARY_ADD:
        return a + b;
    case NS_BINARY_SUB:
        return a - b;
    case NS_BINARY_MUL:
        return a * b;
    case NS_BINARY_DIV:
        return a / b;
    case NS_BINARY_FLOOR_DIV:
        /* In float, a quotient just under a whole number would round up to it, as 1 / 0.1f does. */
        return (float)floor((double)a / (double)b);
    case NS_BINARY_FLOOR_MOD:
        return floor_mod(a, b);
    case NS_BINARY_MAXIMUM:
        return a > b || ns_is_nan(a) ? a : b;
    case NS_BINARY_MINIMUM:
        return a < b || ns_is_nan(a) ? a : b;
    case NS_BINARY_SQUARED_DIFFERENCE:
        return (a - b) * (a - b);
    case NS_BINARY_POW:
        return powf(a, b);
    default:
        return a >= 0 ? a : a * b;
    }
}

static void arithmetic_f32(const ns_binary_span *span, const void *untyped_params) {
    const ns_arithmetic_float_params *params = untyped_params;
    const float *a = span->a;
    const float *b = span->b;
    float *output = span->output;
    for (uint32_t i = 0; i < span->count; i++) {
        const float result =
            combine_floats(params->operation, a[i * span->a_step], b[i * span->b_step]);
        output[i] = ns_clamp_float(result, params->range);
    }
}

static bool check_arithmetic_f32(const ns_call *call) {
    const ns_arithmetic_float_params *params = call->params;
    return ns_has_signature(call, 2, 1, sizeof *params) && params->operation <= NS_BINARY_PRELU &&
           ns_broadcast_is_valid(call, NS_DTYPE_FLOAT32, NS_DTYPE_FLOAT32);
}

static ns_status run_arithmetic_f32(const ns_call *call) {
    return ns_broadcast(call, arithmetic_f32);
}

NS_KERNEL(reference, arithmetic_f32, check_arithmetic_f32, run_arithmetic_f32);

static int64_t divide(uint32_t operation, int64_t a, int64_t b) {
    /* INT64_MIN / -1 would trap. */
    const int64_t quotient = b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b;
    const int64_t remainder = b == -1 ? 0 : a % b;
    const bool rounded_up = remainder != 0 && (remainder < 0) != (b < 0);
    if (operation == NS_BINARY_FLOOR_MOD) {
        return rounded_up ? remainder + b : remainder;
    }
    return operation == NS_BINARY_FLOOR_DIV && rounded_up ? quotient - 1 : quotient;
}

static int64_t combine_ints(uint32_t operation, int64_t a, int64_t b) {
    const uint64_t difference = (uint64_t)a - (uint64_t)b;
    switch (operation) {
    case NS_BINARY_ADD:
        return (int64_t)((uint64_t)a + (uint64_t)b);
    case NS_BINARY_SUB:
        return (int64_t)difference;
    case NS_BINARY_MUL:
        return (int64_t)((uint64_t)a * (uint64_t)b);
    case NS_BINARY_MAXIMUM:
        return a > b ? a : b;
    case NS_BINARY_MINIMUM:
        return a < b ? a : b;
    case NS_BINARY_SQUARED_DIFFERENCE:
        return (int64_t)(difference * difference);
    default:
        return divide(operation, a, b);
    }
}

static void arithmetic_int(const ns_binary_span *span, const void *untyped_params) {
    const ns_arithmetic_int_params *params = untyped_params;
    for (uint32_t i = 0; i < span->count; i++) {
        const int64_t a = ns_load_int(span->a, span->dtype, i * span->a_step);
        const int64_t b = ns_load_int(span->b, span->dtype, i * span->b_step);
        ns_store_int(span->output, span->dtype, i, combine_ints(params->operation, a, b));
        if (params->clamps) {
            const int64_t wrapped = ns_load_int(span->output, span->dtype, i);
            const int64_t raised = wrapped < params->range.min ? params->range.min : wrapped;
            ns_store_int(span->output, span->dtype, i,
                         raised > params->range.max ? params->range.max : raised);
        }
    }
}

static bool check_arithmetic_int(const ns_call *call) {
    const ns_arithmetic_int_params *params = call->params;
    const ns_dtype dtype = ns_output(call, 0).dtype;
    return ns_has_signature(call, 2, 1, sizeof *params) && params->operation < NS_BINARY_POW &&
           ns_is_integer(dtype) && ns_broadcast_is_valid(call, dtype, dtype);
}

static ns_status run_arithmetic_int(const ns_call *call) {
    const ns_arithmetic_int_params *params = call->params;
    if (params->operation >= NS_BINARY_DIV && params->operation <= NS_BINARY_FLOOR_MOD) {
        const ns_tensor divisor = ns_input(call, 1);
        for (uint32_t i = 0; i < divisor.count; i++) {
            if (ns_load_int(divisor.data, divisor.dtype, i) == 0) {
                return ns_fail(call, "division by zero");
            }
        }
    }
    return ns_broadcast(call, arithmetic_int);
}

NS_KERNEL(reference, arithmetic_int, check_arithmetic_int, run_arithmetic_int);

static uint32_t order_at(const ns_binary_span *span, uint32_t i) {
    if (span->dtype == NS_DTYPE_FLOAT32) {
        const float a = ((const float *)span->a)[i * span->a_step];
        const float b = ((const float *)span->b)[i * span->b_step];
        if (a == b) {
            return NS_ORDER_EQUAL;
        }
        return a < b ? NS_ORDER_LESS : a > b ? NS_ORDER_GREATER : NS_ORDER_UNORDERED;
    }
    const int64_t a = ns_load_int(span->a, span->dtype, i * span->a_step);
    const int64_t b = ns_load_int(span->b, span->dtype, i * span->b_step);
    return a < b ? NS_ORDER_LESS : a > b ? NS_ORDER_GREATER : NS_ORDER_EQUAL;
}

static void compare(const ns_binary_span *span, const void *untyped_params) {
    const ns_compare_params *params = untyped_params;
    uint8_t *output = span->output;
    for (uint32_t i = 0; i < span->count; i++) {
        output[i] = (order_at(span, i) & params->true_for) != 0;
    }
}

static bool check_compare(const ns_call *call) {
    const ns_dtype dtype = ns_input(call, 0).dtype;
    return ns_has_signature(call, 2, 1, sizeof(ns_compare_params)) &&
           (dtype == NS_DTYPE_FLOAT32 || ns_is_integer(dtype)) &&
           ns_broadcast_is_valid(call, dtype, NS_DTYPE_BOOL);
}

static ns_status run_compare(const ns_call *call) {
    return ns_broadcast(call, compare);
}

NS_KERNEL(reference, compare, check_compare, run_compare);
