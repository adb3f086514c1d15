/* The exponential and the functions that are built on it, to a few units in the last place.
 * A NaN passes through each. The polynomials are least-squares fits of the relative error. */
#ifndef NODESTEP_VECTOR_CURVES_H
#define NODESTEP_VECTOR_CURVES_H

#include "tuned/vector/types.h"

/* Adding this rounds a float below 2^22 to a whole number, ties to even, which the sum's low bits
 * then hold. */
#define ROUNDER 0x1.8p23f

INLINE vf vf_abs(vf x) {
    return (vf)((vi)x & INT32_MAX);
}

INLINE vf vf_with_sign_of(vf magnitude, vf sign) {
    return (vf)((vi)vf_abs(magnitude) | ((vi)sign & INT32_MIN));
}

/* The highest power comes first. */
INLINE vf polynomial(vf x, const float *coefficients, int32_t count) {
    vf sum = vf_splat(coefficients[0]);
    UNROLLED for (int32_t i = 1; i < count; i++) {
        sum = vf_add_product(vf_splat(coefficients[i]), sum, x);
    }
    return sum;
}

/* exp(x) = (1 + fraction) * 2^power */
typedef struct {
    vf fraction;
    vi power;
} exponential;

INLINE exponential exponential_of(vf x) {
    static const float higher_terms[] = {0.0013893832f, 0.0083631305f, 0.041666944f, 0.16666578f,
                                         0.5f};
    const vf rounded = vf_add_product(vf_splat(ROUNDER), x, vf_splat(1.44269504f));
    const vf power = rounded - ROUNDER;
    /* log(2) in two parts, of which the first gives an exact product. */
    vf rest = vf_add_product(x, power, vf_splat(-0.693359375f));
    rest = vf_add_product(rest, power, vf_splat(2.12194440e-4f));
    return (exponential){vf_add_product(rest, rest * rest, polynomial(rest, higher_terms, 5)),
                         (vi)((vu)rounded - (vu)vf_splat(ROUNDER))};
}

/* For powers from -126 to 128. */
INLINE vf power_of_two(vi power) {
    return (vf)(((vu)power + 127) << 23);
}

/* Two factors of half the power each reach the subnormal numbers and infinity. */
INLINE vf vf_exp(vf x) {
    const vf vanishing = vf_splat(-104.0f);
    const exponential e = exponential_of(vf_min(vf_splat(89.0f), vf_max(vanishing, x)));
    const vi half = e.power >> 1;
    /* Some CPUs are slow to underflow, and a masked softmax is full of such inputs. */
    const vf factor = (vf)((vi)power_of_two(half) & (x > vanishing));
    return vf_add_product(factor, e.fraction, factor) * power_of_two(e.power - half);
}

/* exp(x) - 1 for x <= 0. */
INLINE vf vf_expm1_of_negative(vf x) {
    const exponential e = exponential_of(vf_max(vf_splat(-20.0f), x));
    const vf factor = power_of_two(e.power);
    return vf_add_product(factor - 1.0f, e.fraction, factor);
}

/* One factor is enough here. At a power of 128 it is infinite, which turns a result that would be
 * subnormal into zero. */
INLINE vf vf_logistic(vf x) {
    const exponential e = exponential_of(vf_min(vf_splat(89.0f), vf_max(vf_splat(-87.0f), -x)));
    return 1.0f / vf_add_product(vf_splat(1.0f), 1.0f + e.fraction, power_of_two(e.power));
}

INLINE vf vf_tanh(vf x) {
    const vf e = vf_expm1_of_negative(-2.0f * vf_abs(x));
    return vf_with_sign_of(e / (e + 2.0f), x);
}

/* erfc(|x|), which is zero from 10.3 on. */
INLINE vf vf_tail(vf x) {
    static const float terms[] = {-0.06017413f, 0.289757f,  -0.49745473f, 0.2892072f, -0.03385855f,
                                  0.20554706f,  0.2424343f, 0.28245974f,  0.28208205f};
    const vf distance = vf_min(vf_splat(10.3f), vf_abs(x));
    const vf t = 2.0f / (2.0f + distance);
    return vf_exp(-distance * distance) * (t * polynomial(t, terms, 9));
}

INLINE vf vf_erfc(vf x) {
    const vf tail = vf_tail(x);
    return vf_select(x < 0.0f, 2.0f - tail, tail);
}

INLINE vf vf_erf(vf x) {
    static const float terms[] = {0.004156941f, -0.026358105f, 0.11273659f, -0.3761192f,
                                  1.1283791f};
    return vf_select(vf_abs(x) < 0.75f, x * polynomial(x * x, terms, 5),
                     vf_with_sign_of(1.0f - vf_tail(x), x));
}

#endif
