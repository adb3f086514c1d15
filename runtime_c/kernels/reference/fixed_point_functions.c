#include "reference/fixed_point_functions.h"

#include "params/softmax.h"
#include "params/unary.h"
#include "reference/fixed_point.h"

enum { ROOT_OF_HALF = 1518500250 }; /* In Q0.31. */

/* exp(x) for -1/4 <= x < 0, both in Q0.31: a Taylor series of the fourth order around -1/8. */
static int32_t exp_of_last_quarter(int32_t x) {
    const int32_t exp_of_minus_eighth = 1895147668;
    const int32_t third = 715827883;
    const int32_t d = x + (INT32_C(1) << 28);
    const int32_t d2 = ns_high_multiply(d, d);
    const int32_t d3 = ns_high_multiply(d2, d);
    const int32_t d4 = ns_high_multiply(d2, d2);
    /* d^4/24 + d^3/6 + d^2/2, as ((d^4/4 + d^3)/3 + d^2)/2. */
    const int32_t higher_terms = ns_rounding_shift_right(
        ns_high_multiply(ns_rounding_shift_right(d4, 2) + d3, third) + d2, 1);
    return exp_of_minus_eighth + ns_high_multiply(exp_of_minus_eighth, d + higher_terms);
}

static int32_t exp_of_negative(int32_t x, int32_t integer_bits) {
    /* exp(-1/4), exp(-1/2), exp(-1) and so on to exp(-16). */
    static const int32_t factors[] = {1672461947, 1302514674, 790015084, 290630308,
                                      39332535,   720401,     242};
    const int32_t quarter = INT32_C(1) << (29 - integer_bits);
    if (x == 0) {
        return INT32_MAX;
    }
    /* x = fraction - quarters / 4, and each bit of `quarters` contributes one factor. */
    const int32_t fraction = (x & (quarter - 1)) - quarter;
    const int32_t quarters = (fraction - x) / quarter;
    int32_t result = exp_of_last_quarter(fraction * (INT32_C(1) << integer_bits));
    for (uint32_t bit = 0; bit < sizeof factors / sizeof factors[0]; bit++) {
        if ((quarters >> bit) & 1) {
            result = ns_high_multiply(result, factors[bit]);
        }
    }
    return result;
}

int32_t ns_exp_of_negative(int32_t x) {
    return exp_of_negative(x, 5);
}

/* 2 / (1 + x) in Q2.29, for x in Q0.31. */
static int32_t two_over_one_plus(int32_t x) {
    /* Newton's method finds 1 / half, starting from 48/17 - 32/17 * half. */
    const int32_t one = INT32_C(1) << 29;
    const int32_t half = (x >> 1) + (INT32_C(1) << 30);
    int32_t estimate = 1515870810 + ns_high_multiply(half, -1010580540);
    for (int step = 0; step < 3; step++) {
        const int32_t error = one - ns_high_multiply(half, estimate);
        estimate += ns_saturating_shift_left(ns_high_multiply(estimate, error), 2);
    }
    return estimate;
}

int32_t ns_reciprocal_of_one_plus(int32_t x) {
    return ns_saturating_shift_left(two_over_one_plus(x), 1);
}

int32_t ns_fixed_logistic(int32_t x) {
    if (x == 0) {
        return INT32_C(1) << 30;
    }
    const int32_t above = ns_reciprocal_of_one_plus(exp_of_negative(x < 0 ? x : -x, 4));
    return x > 0 ? above : INT32_MAX - above;
}

int32_t ns_fixed_tanh(int32_t x) {
    if (x == 0) {
        return 0;
    }
    /* Read as Q5.26, the same bits are twice x. */
    const int32_t exponential = exp_of_negative(x < 0 ? x : -x, 5);
    const int32_t above = ns_saturating_shift_left(two_over_one_plus(exponential) - (1 << 29), 2);
    return x > 0 ? above : -above;
}

int32_t ns_headroom(int32_t x) {
    int32_t bits = 31;
    for (x = x < 0 ? ~x : x; x != 0; x >>= 1) {
        bits--;
    }
    return bits;
}

ns_multiplier ns_reciprocal(int32_t x) {
    const int32_t headroom = ns_headroom(x);
    const uint32_t fraction = ((uint32_t)x << (headroom + 1)) & INT32_MAX;
    return (ns_multiplier){ns_reciprocal_of_one_plus((int32_t)fraction), headroom - 30};
}

ns_multiplier ns_inverse_root(int32_t x) {
    if (x <= 1) {
        return (ns_multiplier){INT32_MAX, 0};
    }
    /* Powers of four bring x between 2^27 and 2^29. */
    int32_t shift = -11;
    for (; x >= (1 << 29); x /= 4) {
        shift--;
    }
    for (; x < (1 << 27); x *= 4) {
        shift++;
    }
    /* Five steps of Newton's method, in Q3.28, from 1. */
    const int32_t half_x = ns_rounding_shift_right(x >> 1, 1);
    int32_t root = 1 << 28;
    for (int step = 0; step < 5; step++) {
        const int32_t cube =
            ns_saturating_shift_left(ns_high_multiply(ns_high_multiply(root, root), root), 6);
        root = ns_saturating_shift_left(
            ns_high_multiply(3 << 27, root) - ns_high_multiply(half_x, cube), 3);
    }
    root = ns_high_multiply(root, ROOT_OF_HALF);
    return shift > 0 ? (ns_multiplier){(int32_t)((uint32_t)root << shift), 0}
                     : (ns_multiplier){root, shift};
}

int32_t ns_log_of_sum(int32_t x) {
    const int32_t log_of_two = 1488522236;
    const int32_t centre = 1805811301; /* 2^(-1/4) */
    const int32_t one = 1 << 25;       /* The result is built in Q6.25. */

    /* x = r / centre * 2^power, with r within a quarter of an octave of the centre. */
    const int32_t headroom = ns_headroom(x);
    const int32_t lower_headroom = ns_headroom(ns_high_multiply(x, ROOT_OF_HALF));
    const int32_t r_odd = ns_saturating_shift_left(
        ns_high_multiply(ns_saturating_shift_left(x, headroom), ROOT_OF_HALF), 1);
    const int32_t r_even = ns_saturating_shift_left(x, lower_headroom);
    const int32_t power_odd = (11 - headroom) * one + one / 4;
    const int32_t power_even = (12 - lower_headroom) * one - one / 4;
    const int32_t r = r_odd < r_even ? r_odd : r_even;
    const int32_t power = power_odd > power_even ? power_odd : power_even;

    /* log(r / centre), as a ratio of two cubics. */
    const int32_t mean = (int32_t)(((int64_t)r + centre + 1) / 2);
    const int32_t q = 2 * (r - centre);
    const int32_t q2 = ns_high_multiply(q, q);
    const int32_t numerator =
        ns_high_multiply(q, r) + ns_high_multiply(ns_high_multiply(q, q2), 117049297);
    const int32_t denominator_less_one =
        ns_high_multiply(mean, 1057819769 + q + ns_high_multiply(127690142, q2)) +
        ns_high_multiply(638450708, q);
    const int32_t ratio = ns_high_multiply(ns_rounding_shift_right(numerator, 6),
                                           ns_reciprocal_of_one_plus(denominator_less_one));
    return ns_saturating_shift_left(ns_high_multiply(power, log_of_two) + ratio, 1);
}
