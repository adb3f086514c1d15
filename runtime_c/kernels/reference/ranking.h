/* Hands out the elements of a row from the greatest down, or from the least up. */
#ifndef NODESTEP_REFERENCE_RANKING_H
#define NODESTEP_REFERENCE_RANKING_H

#include "nodestep/kernel.h"

/* Of equal elements the first comes first. A NaN is the greatest, so that it can be traced. */
typedef struct {
    const void *row;
    ns_dtype dtype; /* Float32, or one that ns_is_integer. */
    uint32_t step;  /* Between the row's elements. */
    bool largest;
    uint32_t *heap; /* Room for `left` positions. */
    uint32_t left;  /* The row's length at first. */
} ns_ranking;

void ns_ranking_start(ns_ranking *ranking);

/* The position in the row of the next element. One must be left. */
uint32_t ns_ranking_next(ns_ranking *ranking);

/* Puts the first of the heap back in order, after its value has changed. */
void ns_ranking_revise(ns_ranking *ranking);

#endif
