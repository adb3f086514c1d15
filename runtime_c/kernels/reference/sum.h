/* A float sum whose error does not grow with its length, without doubles. Terms are added in short
 * blocks, and each block joins the total by Kahan's method. A sum of one block is the plain one. */
#ifndef NODESTEP_REFERENCE_SUM_H
#define NODESTEP_REFERENCE_SUM_H

#include "reference/floating_point.h"

enum { NS_SUM_BLOCK_TERMS = 16 };

/* Start with {0}. */
typedef struct {
    uint32_t terms; /* In the block. */
    float block;
    float total;
    float excess; /* What rounding has added to the total. */
} ns_sum;

static inline float ns_sum_value(const ns_sum *sum) {
    return sum->total + (sum->block - sum->excess);
}

static inline void ns_sum_add(ns_sum *sum, float term) {
    sum->block += term;
    if (++sum->terms == NS_SUM_BLOCK_TERMS) {
        const float total = ns_sum_value(sum);
        const float excess = (total - sum->total) - (sum->block - sum->excess);
        /* An infinite total has no rounding error, and must not turn into a NaN. */
        *sum = (ns_sum){0, 0.0f, total, ns_is_finite(excess) ? excess : 0.0f};
    }
}

#endif
