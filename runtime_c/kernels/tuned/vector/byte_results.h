/* `requantize` of results.h for int8 outputs, four vectors at a time and in fewer instructions.
 *
 * Sums are scaled to twice their result, rounded down. The last rounding, the zero point and the
 * clamp then work on narrower values, of which a vector holds more.
 */
#ifndef NODESTEP_VECTOR_BYTE_RESULTS_H
#define NODESTEP_VECTOR_BYTE_RESULTS_H

#include "tuned/vector/results.h"

typedef struct {
    int32_t zero_point;
    vb min;
    vb max;
    bool has_negatives; /* After a ReLU it does not matter how they are rounded. */
} byte_bounds;

INLINE byte_bounds byte_bounds_of(ns_quantized_output output) {
    return (byte_bounds){output.zero_point, (vb){0} + (int8_t)output.range.min,
                         (vb){0} + (int8_t)output.range.max, output.range.min < output.zero_point};
}

/* The lanes whose multiplier is a half or more, as very few are. */
INLINE vi cannot_double(const multipliers *by) {
    return (by->right_shift == 0) & (by->mantissa != 0);
}

enum { MOST_STORED_TOGETHER = 8 };

/* `rows` is a constant, of which only the first `stored` are. Each stage is done for all rows
 * before the next, so that the core always finds instructions that are ready. */
INLINE void store_doubled(int8_t *to, size_t stride, int32_t count, const vi *sums, int rows,
                          int32_t stored, const multipliers *by, const byte_bounds *bounds) {
    vi values[MOST_STORED_TOGETHER] = {{0}};
    vb bytes[MOST_STORED_TOGETHER / 4];
    UNROLLED for (int r = 0; r < rows; r++) {
        values[r] = vi_high_multiply(sums[r], by->mantissa);
    }
    if (bounds->has_negatives) { /* Taking 1 from them sends their ties away from zero. */
        UNROLLED for (int r = 0; r < rows; r++) {
            values[r] = vi_wrapping_add(values[r], values[r] >> 31);
        }
    }
    UNROLLED for (int r = 0; r < rows; r++) {
        values[r] >>= (vi)((by->right_shift - 1) & 31);
    }
    UNROLLED for (int r = 0; r < rows; r += 4) {
        const vb all = vb_from_doubled(values + r, bounds->zero_point);
        bytes[r / 4] = vb_min(vb_max(all, bounds->min), bounds->max);
    }
    if (stored == rows && count >= LANES) {
        UNROLLED for (int r = 0; r < rows; r++, to += stride) {
            vb_store_quarter(to, bytes[r / 4], r % 4, LANES);
        }
        return;
    }
    UNROLLED for (int r = 0; r < rows; r++) {
        if (r < stored) {
            vb_store_quarter(to + (size_t)r * stride, bytes[r / 4], r % 4, count);
        }
    }
}

#endif
