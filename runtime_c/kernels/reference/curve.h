/* A function of an int16, given as a table of NS_CURVE_POINTS points. */
#ifndef NODESTEP_REFERENCE_CURVE_H
#define NODESTEP_REFERENCE_CURVE_H

#include "params/softmax.h"
#include "reference/fixed_point.h"

/* Interpolates between points that are 128 apart. */
static inline int32_t ns_on_curve(const int16_t *curve, int32_t x) {
    const int32_t position = ns_clamp_int(x, (ns_int_range){INT16_MIN, INT16_MAX}) - INT16_MIN;
    const int16_t *point = curve + position / 128;
    return point[0] + (((point[1] - point[0]) * (position % 128) + 64) >> 7);
}

#endif
