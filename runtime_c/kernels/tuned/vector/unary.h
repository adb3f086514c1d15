/* Functions of one float, and of one byte by a table. */
#ifndef NODESTEP_VECTOR_UNARY_H
#define NODESTEP_VECTOR_UNARY_H

#include "params/unary.h"
#include "params/vector_functions.h"
#include "tuned/vector/curves.h"
#include "tuned/vector/mapping.h"
#include "tuned/vector/results.h"
#include "tuned/vector/same_operands.h"

INLINE vf clamp_between(vf x, float min, float max) {
    const float_bounds bounds = float_bounds_of((ns_float_range){min, max});
    return clamp_float(x, &bounds);
}

/* Those that use nothing of curves.h give the same bits as the reference. */
INLINE vf apply(uint32_t function, float alpha, float beta, vf x) {
    switch (function) {
    case NS_UNARY_ABS:
        return vf_abs(x);
    case NS_UNARY_NEG:
        return -x;
    case NS_UNARY_SQUARE:
        return x * x;
    case NS_UNARY_SQRT:
        return vf_sqrt(x);
    case NS_UNARY_RSQRT:
        return 1.0f / vf_sqrt(x);
    case NS_UNARY_RECIPROCAL:
        return 1.0f / x;
    case NS_UNARY_EXP:
        return vf_exp(x);
    case NS_UNARY_TANH:
        return vf_tanh(x);
    case NS_UNARY_LOGISTIC:
        return vf_logistic(x);
    case NS_UNARY_ERF:
        return vf_erf(x);
    case NS_UNARY_GELU:
        return 0.5f * x * vf_erfc(x * -0.70710678f);
    case NS_UNARY_GELU_TANH:
        /* (1 + tanh(u)) / 2 = logistic(2 * u) */
        return x * vf_logistic(2.0f * 0.79788456f * (x + 0.044715f * x * x * x));
    case NS_UNARY_ELU:
        return vf_select(x < 0.0f, alpha * vf_expm1_of_negative(x), x);
    case NS_UNARY_LEAKY_RELU:
        return vf_select(x > 0.0f, x, x * alpha);
    case NS_UNARY_HARD_SIGMOID:
        return clamp_between(alpha * x + beta, 0.0f, 1.0f);
    default:
        return x * clamp_between(x + 3.0f, 0.0f, 6.0f) / 6.0f;
    }
}

INLINE void apply_along(const area *p, uint32_t function) {
    const ns_unary_float_params params = *(const ns_unary_float_params *)p->call->params;
    const float *x = (const void *)p->inputs[0].data;
    float *y = (void *)p->output;
    for (int32_t at = 0, left = p->columns; left > 0; at += LANES, left -= LANES) {
        fetch_ahead(x + at);
        fetch_ahead(y + at);
        const vf result = apply(function, params.alpha, params.beta, vf_load_part(x + at, left));
        vf_store_part(y + at, result, left);
    }
}

/* The commonest activations get loops of their own, which keep their constants in registers. */
TARGET static void apply_to_floats(const area *p) {
    const uint32_t function = ((const ns_unary_float_params *)p->call->params)->function;
    if (function == NS_UNARY_LOGISTIC) {
        apply_along(p, NS_UNARY_LOGISTIC);
    } else if (function == NS_UNARY_GELU) {
        apply_along(p, NS_UNARY_GELU);
    } else if (function == NS_UNARY_HARD_SWISH) {
        apply_along(p, NS_UNARY_HARD_SWISH);
    } else {
        apply_along(p, function);
    }
}

static bool check_unary_f32(const ns_call *call) {
    const ns_unary_float_params *params = call->params;
    return runs_here(call, &ns_kernel_reference_unary_f32) &&
           (NS_VECTOR_UNARY_FUNCTIONS >> params->function & 1);
}

static ns_status run_unary_f32(const ns_call *call) {
    return map(call, 1, apply_to_floats);
}

TARGET static void look_up_bytes(const area *p) {
    const uint8_t *table = ns_input(p->call, 1).data;
    const uint8_t *x = p->inputs[0].data;
    uint8_t *y = p->output;
    const int32_t count = p->columns;
    int32_t at = 0;
    for (; count - at >= VECTOR_BYTES; at += VECTOR_BYTES) {
        vi_store(y + at, vi_look_up_bytes(table, vi_load(x + at)));
    }
    for (; at < count; at++) {
        y[at] = table[x[at]];
    }
}

static bool check_lookup_8(const ns_call *call) {
    return runs_here(call, &ns_kernel_reference_lookup_8);
}

static ns_status run_lookup_8(const ns_call *call) {
    return map(call, 1, look_up_bytes);
}

#endif
