/* Conversions between float16 and float32, for targets whose compiler has no such type. */
#include "reference/checks.h"
#include "reference/floating_point.h"

enum {
    HALF_SIGN = 0x8000,
    HALF_INFINITY = 0x7C00,
    HALF_NAN = 0x7E00,
    HALF_LEAST_NORMAL = 0x0400,
    DROPPED_BITS = 13,               /* Of the mantissa. */
    EXPONENT_GAP = (127 - 15) << 23, /* Between the biases, in a float32's bits. */
    LEAST_NORMAL_BITS = 0x38800000,  /* Those of 2^-14. */
    OVERFLOW_BITS = 0x477FF000       /* Those of 65520, which is the first to round to infinity. */
};

static float widened(uint16_t half) {
    const uint32_t magnitude = half & (HALF_SIGN - 1u);
    uint32_t bits = magnitude << DROPPED_BITS;
    bits = magnitude >= HALF_INFINITY ? bits | NS_INFINITY_BITS : bits + EXPONENT_GAP;
    float value = (float)magnitude * 0x1p-24f;
    if (magnitude >= HALF_LEAST_NORMAL) {
        memcpy(&value, &bits, sizeof value);
    }
    return half & HALF_SIGN ? -value : value;
}

/* Ties round to even. */
static uint32_t shifted(uint32_t bits, uint32_t shift) {
    return (bits + (1u << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

static uint32_t narrowed_magnitude(uint32_t bits) {
    if (bits >= OVERFLOW_BITS) {
        return bits > NS_INFINITY_BITS ? HALF_NAN : HALF_INFINITY;
    }
    if (bits >= LEAST_NORMAL_BITS) {
        return shifted(bits - EXPONENT_GAP, DROPPED_BITS);
    }
    /* A subnormal counts units of 2^-24. */
    const uint32_t shift = 126 - (bits >> 23);
    return shift > 24 ? 0 : shifted((bits & 0x7FFFFFu) | 0x800000u, shift);
}

static uint16_t narrowed(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)((bits >> 16 & HALF_SIGN) | narrowed_magnitude(ns_magnitude_bits(value)));
}

static bool check_cast_half(const ns_call *call) {
    return ns_has_signature(call, 1, 1, 0) && (ns_maps(call, NS_DTYPE_FLOAT16, NS_DTYPE_FLOAT32) ||
                                               ns_maps(call, NS_DTYPE_FLOAT32, NS_DTYPE_FLOAT16));
}

static ns_status run_cast_half(const ns_call *call) {
    const ns_tensor x = ns_input(call, 0);
    void *y = ns_output(call, 0).data;
    for (uint32_t i = 0; i < x.count; i++) {
        if (x.dtype == NS_DTYPE_FLOAT16) {
            ((float *)y)[i] = widened(((const uint16_t *)x.data)[i]);
        } else {
            ((uint16_t *)y)[i] = narrowed(((const float *)x.data)[i]);
        }
    }
    return NS_OK;
}

NS_KERNEL(reference, cast_half, check_cast_half, run_cast_half);
