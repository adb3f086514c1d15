#include "reference/gate_curves.h"

#include "reference/fixed_point.h"

enum { ONE_IN_Q2 = 1 << 13 };

static int32_t saturated(int32_t x) {
    return ns_clamp_int(x, (ns_int_range){INT16_MIN, INT16_MAX});
}

/* The product's integer bits are those of both factors. */
static int32_t times(int32_t a, int32_t b) {
    return (a * b + (1 << 14)) >> 15;
}

/* For x <= 0: a Taylor series around -1/8, times a factor for each bit of the whole quarters. */
static int32_t exp_of_negative(int32_t x, int32_t integer_bits) {
    /* exp(-1/4), exp(-1/2), exp(-1) and so on to exp(-8). */
    static const int16_t factors[] = {25520, 19875, 12055, 4435, 600, 11};
    const int32_t exp_of_minus_eighth = 28918;
    const int32_t third = 10923;
    const int32_t quarter = 1 << (13 - integer_bits);
    if (x == 0) {
        return INT16_MAX;
    }
    const int32_t fraction = (x & (quarter - 1)) - quarter;
    const int32_t d = fraction * (1 << integer_bits) + (1 << 12);
    const int32_t d2 = times(d, d);
    const int32_t upper = ns_rounding_shift_right(times(d2, d2), 2) + times(d2, d);
    const int32_t series = d + ns_rounding_shift_right(times(upper, third) + d2, 1);
    int32_t result = saturated(exp_of_minus_eighth + times(exp_of_minus_eighth, series));
    int32_t quarters = (fraction - x) / quarter;
    for (uint32_t bit = 0; bit < sizeof factors / sizeof factors[0]; bit++, quarters >>= 1) {
        result = quarters & 1 ? times(result, factors[bit]) : result;
    }
    return quarters ? 0 : result;
}

/* 2 / (1 + x) in Q2.13, for x in Q0.15, by three of Newton's steps from 48/17 - 16/17 (1 + x). */
static int32_t two_over_one_plus(int32_t x) {
    const int32_t half = (x + (1 << 15)) / 2;
    int32_t estimate = 23130 + times(half, -15420);
    for (int step = 0; step < 3; step++) {
        estimate += 4 * times(estimate, ONE_IN_Q2 - times(half, estimate));
    }
    return estimate;
}

int32_t ns_gate_logistic(int32_t x, int32_t integer_bits) {
    if (x == 0) {
        return 1 << 14;
    }
    const int32_t exponential = exp_of_negative(x < 0 ? x : -x, integer_bits);
    const int32_t above = saturated(2 * two_over_one_plus(exponential));
    return x > 0 ? above : INT16_MAX - above;
}

int32_t ns_gate_tanh(int32_t x, int32_t integer_bits) {
    if (x == 0) {
        return 0;
    }
    /* With one more integer bit, the same bits are twice x. */
    const int32_t exponential = exp_of_negative(x < 0 ? x : -x, integer_bits + 1);
    const int32_t above = saturated(4 * (two_over_one_plus(exponential) - ONE_IN_Q2));
    return x > 0 ? above : -above;
}
