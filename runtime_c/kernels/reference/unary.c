/* Element-wise functions of one float, and conversions between types. */
#include <math.h>

#include "params/unary.h"
#include "reference/checks.h"
#include "reference/elements.h"
#include "reference/floating_point.h"

static float softplus(float x) {
    return (x > 0 ? x : 0.0f) + log1pf(expf(-fabsf(x)));
}

static float apply(const ns_unary_float_params *params, float x) {
    const float root_of_half = 0.70710678f;
    const float root_of_two_over_pi = 0.79788456f;
    switch (params->function) {
    case NS_UNARY_ABS:
        return fabsf(x);
    case NS_UNARY_NEG:
        return -x;
    case NS_UNARY_SQUARE:
        return x * x;
    case NS_UNARY_SQRT:
        return sqrtf(x);
    case NS_UNARY_RSQRT:
        return 1.0f / sqrtf(x);
    case NS_UNARY_RECIPROCAL:
        return 1.0f / x;
    case NS_UNARY_EXP:
        return expf(x);
    case NS_UNARY_LOG:
        return logf(x);
    case NS_UNARY_SIN:
        return sinf(x);
    case NS_UNARY_COS:
        return cosf(x);
    case NS_UNARY_TANH:
        return tanhf(x);
    case NS_UNARY_LOGISTIC:
        return 1.0f / (1.0f + expf(-x));
    case NS_UNARY_ERF:
        return erff(x);
    case NS_UNARY_GELU:
        return 0.5f * x * erfcf(-x * root_of_half);
    case NS_UNARY_GELU_TANH:
        return 0.5f * x * (1.0f + tanhf(root_of_two_over_pi * (x + 0.044715f * x * x * x)));
    case NS_UNARY_SOFTPLUS:
        return softplus(x);
    case NS_UNARY_MISH:
        return x * tanhf(softplus(x));
    case NS_UNARY_FLOOR:
        return floorf(x);
    case NS_UNARY_CEIL:
        return ceilf(x);
    case NS_UNARY_ROUND:
        return nearbyintf(x);
    case NS_UNARY_SIGN:
        return x > 0 ? 1.0f : x < 0 ? -1.0f : x;
    case NS_UNARY_ELU:
        return x < 0 ? params->alpha * expm1f(x) : x;
    case NS_UNARY_LEAKY_RELU:
        return x > 0 ? x : x * params->alpha;
    case NS_UNARY_HARD_SIGMOID:
        return ns_clamp_float(params->alpha * x + params->beta, (ns_float_range){0.0f, 1.0f});
    default:
        return x * ns_clamp_float(x + 3.0f, (ns_float_range){0.0f, 6.0f}) / 6.0f;
    }
}

static bool check_unary_f32(const ns_call *call) {
    const ns_unary_float_params *params = call->params;
    return ns_has_signature(call, 1, 1, sizeof *params) &&
           ns_maps(call, NS_DTYPE_FLOAT32, NS_DTYPE_FLOAT32) && params->function <= NS_UNARY_MISH;
}

static ns_status run_unary_f32(const ns_call *call) {
    const ns_tensor input = ns_input(call, 0);
    const float *x = input.data;
    float *y = ns_output(call, 0).data;
    for (uint32_t i = 0; i < input.count; i++) {
        y[i] = apply(call->params, x[i]);
    }
    return NS_OK;
}

NS_KERNEL(reference, unary_f32, check_unary_f32, run_unary_f32);

static bool check_clamp_f32(const ns_call *call) {
    return ns_has_signature(call, 1, 1, sizeof(ns_clamp_float_params)) &&
           ns_maps(call, NS_DTYPE_FLOAT32, NS_DTYPE_FLOAT32);
}

static ns_status run_clamp_f32(const ns_call *call) {
    const ns_float_range range = ((const ns_clamp_float_params *)call->params)->range;
    const ns_tensor input = ns_input(call, 0);
    const float *x = input.data;
    float *y = ns_output(call, 0).data;
    for (uint32_t i = 0; i < input.count; i++) {
        y[i] = ns_clamp_float(x[i], range);
    }
    return NS_OK;
}

NS_KERNEL(reference, clamp_f32, check_clamp_f32, run_clamp_f32);

static bool check_non_finite_f32(const ns_call *call) {
    return ns_has_signature(call, 1, 1, sizeof(ns_non_finite_params)) &&
           ns_maps(call, NS_DTYPE_FLOAT32, NS_DTYPE_BOOL);
}

static ns_status run_non_finite_f32(const ns_call *call) {
    const ns_non_finite_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    const float *x = input.data;
    uint8_t *y = ns_output(call, 0).data;
    for (uint32_t i = 0; i < input.count; i++) {
        const bool wanted_sign =
            x[i] > 0.0f ? params->positive_infinity : params->negative_infinity;
        y[i] = ns_is_nan(x[i]) ? params->not_a_number != 0 : !ns_is_finite(x[i]) && wanted_sign;
    }
    return NS_OK;
}

NS_KERNEL(reference, non_finite_f32, check_non_finite_f32, run_non_finite_f32);

/* Between float32 and the integer types. A float rounds towards zero and saturates, and an integer
 * that is too large wraps. */
static bool check_cast(const ns_call *call) {
    const ns_dtype from = ns_input(call, 0).dtype;
    const ns_dtype to = ns_output(call, 0).dtype;
    return ns_has_signature(call, 1, 1, 0) && ns_maps(call, from, to) && from != to &&
           (from == NS_DTYPE_FLOAT32 || ns_is_integer(from)) &&
           (to == NS_DTYPE_FLOAT32 || ns_is_integer(to));
}

static ns_status run_cast(const ns_call *call) {
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor output = ns_output(call, 0);
    for (uint32_t i = 0; i < input.count; i++) {
        int64_t value;
        if (input.dtype == NS_DTYPE_FLOAT32) {
            const float x = ((const float *)input.data)[i];
            value = output.dtype == NS_DTYPE_BOOL ? x != 0 : ns_truncate(x, output.dtype);
        } else {
            value = ns_load_int(input.data, input.dtype, i);
        }
        if (output.dtype == NS_DTYPE_FLOAT32) {
            ((float *)output.data)[i] = (float)value;
        } else {
            ns_store_int(output.data, output.dtype, i, value);
        }
    }
    return NS_OK;
}

NS_KERNEL(reference, cast, check_cast, run_cast);
