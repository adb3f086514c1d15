/* reference/sum.h in each lane: a float sum whose error does not grow with its length. */
#ifndef NODESTEP_VECTOR_LONG_SUM_H
#define NODESTEP_VECTOR_LONG_SUM_H

#include "reference/sum.h"
#include "tuned/vector/types.h"

/* Start with {0}. */
typedef struct {
    int32_t terms;
    vf block;
    vf total;
    vf excess;
} long_sum;

INLINE vf long_sum_value(const long_sum *sum) {
    return sum->total + (sum->block - sum->excess);
}

INLINE void long_sum_add(long_sum *sum, vf term) {
    sum->block += term;
    if (++sum->terms == NS_SUM_BLOCK_TERMS) {
        const vf total = long_sum_value(sum);
        const vf excess = (total - sum->total) - (sum->block - sum->excess);
        sum->excess = (vf)((vi)excess & (((vi)excess & INT32_MAX) < NS_INFINITY_BITS));
        sum->total = total;
        sum->block = vf_splat(0.0f);
        sum->terms = 0;
    }
}

/* Of a row's values or, if `squared`, of the squares of their distances from `centre`. */
INLINE float row_total(const float *x, int32_t count, float centre, bool squared) {
    long_sum sum = {0};
    for (int32_t at = 0, left = count; left > 0; at += LANES, left -= LANES) {
        vf term = vf_load_part(x + at, left);
        if (squared) {
            term = (vf)((vi)((term - centre) * (term - centre)) & lanes_below(left));
        }
        long_sum_add(&sum, term);
    }
    return vf_total(long_sum_value(&sum));
}

#endif
