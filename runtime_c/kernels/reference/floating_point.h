/* What the float kernels share. */
#ifndef NODESTEP_REFERENCE_FLOATING_POINT_H
#define NODESTEP_REFERENCE_FLOATING_POINT_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "params/numeric.h"

/* These test bits, because -ffast-math lets the compiler assume that isnan() is never true. */
enum { NS_INFINITY_BITS = 0x7F800000 };

static inline uint32_t ns_magnitude_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits & 0x7FFFFFFFu;
}

static inline bool ns_is_nan(float value) {
    return ns_magnitude_bits(value) > NS_INFINITY_BITS;
}

static inline bool ns_is_finite(float value) {
    return ns_magnitude_bits(value) < NS_INFINITY_BITS;
}

/* A NaN passes through, so that it can be traced back to the node that made it. */
static inline float ns_clamp_float(float value, ns_float_range range) {
    return value < range.min ? range.min : value > range.max ? range.max : value;
}

#endif
