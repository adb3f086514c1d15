/* Element-wise arithmetic and comparisons of int8 and int16 values. */
#include "params/binary.h"
#include "reference/broadcast.h"
#include "reference/checks.h"
#include "reference/elements.h"
#include "reference/fixed_point.h"
#include "reference/fixed_point_functions.h"

static bool operands_are_valid(const ns_call *call, const ns_addend *a_scaling,
                               const ns_addend *b_scaling, int32_t left_shift) {
    const ns_tensor a = ns_input(call, 0);
    const ns_tensor b = ns_input(call, 1);
    const ns_tensor output = ns_output(call, 0);
    return ns_is_narrow(a.dtype) && ns_is_narrow(b.dtype) && ns_broadcasts_to(&a, &output) &&
           ns_broadcasts_to(&b, &output) && left_shift >= 0 && left_shift <= NS_MAX_SHIFT &&
           ns_fits_s16(a_scaling->zero_point) && ns_multiplier_is_valid(a_scaling->multiplier) &&
           ns_fits_s16(b_scaling->zero_point) && ns_multiplier_is_valid(b_scaling->multiplier);
}

static int32_t wrapping_multiply(int32_t a, int32_t b) {
    return (int32_t)((uint32_t)a * (uint32_t)b);
}

static int32_t to_common_scale(int32_t centred, const ns_addend *addend, int32_t left_shift) {
    return ns_rescale(wrapping_multiply(centred, INT32_C(1) << left_shift), addend->multiplier);
}

static int32_t divide(const ns_add_quantized_params *params, int32_t a, int32_t b) {
    const int32_t dividend = b < 0 ? -a : a;
    const ns_multiplier reciprocal = ns_reciprocal(b < 0 ? -b : b);
    const int32_t headroom = dividend == -1 || dividend == 0 ? 30 : ns_headroom(dividend);
    const int32_t quotient = ns_rescale(dividend, (ns_multiplier){reciprocal.mantissa, headroom});
    ns_multiplier to_output = params->output_multiplier;
    to_output.shift += reciprocal.shift - headroom;
    if (dividend == 0 || to_output.shift < NS_MIN_SHIFT) {
        to_output = (ns_multiplier){0, 0};
    } else if (to_output.shift >= 0) {
        return dividend > 0 ? params->output.range.max : params->output.range.min;
    }
    return ns_requantize(quotient, to_output, &params->output);
}

/* Both inputs have had their zero points subtracted. */
static int32_t combine(uint32_t operation, const ns_add_quantized_params *params, int32_t a,
                       int32_t b) {
    if (operation == NS_BINARY_DIV) {
        return divide(params, a, b);
    }
    if (operation == NS_BINARY_PRELU && a >= 0) {
        return ns_requantize(a, params->a.multiplier, &params->output);
    }
    if (operation == NS_BINARY_PRELU || operation == NS_BINARY_MUL) {
        return ns_requantize(wrapping_multiply(a, b), params->output_multiplier, &params->output);
    }
    a = to_common_scale(a, &params->a, params->left_shift);
    b = to_common_scale(b, &params->b, params->left_shift);
    int32_t result = ns_wrapping_add(a, operation == NS_BINARY_ADD ? b : wrapping_multiply(b, -1));
    if (operation == NS_BINARY_SQUARED_DIFFERENCE) {
        result = wrapping_multiply(result, result);
    }
    return ns_requantize(result, params->output_multiplier, &params->output);
}

static void arithmetic(const ns_binary_span *span, const void *untyped_params) {
    const ns_arithmetic_quantized_params *params = untyped_params;
    const ns_add_quantized_params *scaling = &params->scaling;
    for (uint32_t i = 0; i < span->count; i++) {
        const int32_t a = ns_load_narrow(span->a, span->dtype, i * span->a_step);
        const int32_t b = ns_load_narrow(span->b, span->b_dtype, i * span->b_step);
        ns_store_narrow(span->output, span->dtype, i,
                        combine(params->operation, scaling, a - scaling->a.zero_point,
                                b - scaling->b.zero_point));
    }
}

static bool check_arithmetic(const ns_call *call) {
    const ns_arithmetic_quantized_params *params = call->params;
    const ns_add_quantized_params *scaling = &params->scaling;
    return ns_has_signature(call, 2, 1, sizeof *params) &&
           operands_are_valid(call, &scaling->a, &scaling->b, scaling->left_shift) &&
           ns_output(call, 0).dtype == ns_input(call, 0).dtype &&
           ns_multiplier_is_valid(scaling->output_multiplier) &&
           (params->operation <= NS_BINARY_DIV || params->operation == NS_BINARY_PRELU ||
            params->operation == NS_BINARY_SQUARED_DIFFERENCE);
}

static ns_status run_arithmetic(const ns_call *call) {
    const ns_arithmetic_quantized_params *params = call->params;
    const ns_tensor b = ns_input(call, 1);
    for (uint32_t i = 0; params->operation == NS_BINARY_DIV && i < b.count; i++) {
        if (ns_load_narrow(b.data, b.dtype, i) == params->scaling.b.zero_point) {
            return ns_fail(call, "division by zero");
        }
    }
    return ns_broadcast(call, arithmetic);
}

NS_KERNEL(reference, arithmetic_quantized, check_arithmetic, run_arithmetic);

static void compare(const ns_binary_span *span, const void *untyped_params) {
    const ns_compare_quantized_params *params = untyped_params;
    uint8_t *output = span->output;
    for (uint32_t i = 0; i < span->count; i++) {
        int32_t a = ns_load_narrow(span->a, span->dtype, i * span->a_step) - params->a.zero_point;
        int32_t b = ns_load_narrow(span->b, span->b_dtype, i * span->b_step) - params->b.zero_point;
        a = to_common_scale(a, &params->a, params->left_shift);
        b = to_common_scale(b, &params->b, params->left_shift);
        const uint32_t order = a < b ? NS_ORDER_LESS : a > b ? NS_ORDER_GREATER : NS_ORDER_EQUAL;
        output[i] = (order & params->true_for) != 0;
    }
}

static bool check_compare(const ns_call *call) {
    const ns_compare_quantized_params *params = call->params;
    return ns_has_signature(call, 2, 1, sizeof *params) &&
           operands_are_valid(call, &params->a, &params->b, params->left_shift) &&
           ns_output(call, 0).dtype == NS_DTYPE_BOOL;
}

static ns_status run_compare(const ns_call *call) {
    return ns_broadcast(call, compare);
}

NS_KERNEL(reference, compare_quantized, check_compare, run_compare);
