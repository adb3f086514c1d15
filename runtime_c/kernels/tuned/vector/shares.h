/* Cuts work into pieces, for tiles and for threads. */
#ifndef NODESTEP_VECTOR_SHARES_H
#define NODESTEP_VECTOR_SHARES_H

#include "nodestep/kernel.h"
#include "tuned/vector/types.h"

/* Below this many vector operations, handing work to other threads costs more than it saves. */
enum { LEAST_SHARED_WORK = 1 << 16 };

/* What moving one vector through memory counts as, in those operations. */
enum { MOVE_WORK = 16 };

typedef struct {
    int32_t first;
    int32_t end;
} stretch;

typedef void (*task_function)(void *context, uint32_t index, uint32_t count);

static inline int32_t least(int32_t a, int32_t b) {
    return a < b ? a : b;
}

static inline int32_t pieces(int32_t total, int32_t piece) {
    return total / piece + (total % piece != 0);
}

/* The part of `total` that goes to one of `count` threads, cut at multiples of `grain`. */
static inline stretch share_of(int32_t total, int32_t grain, uint32_t index, uint32_t count) {
    if (count == 1) {
        return (stretch){0, total};
    }
    const int64_t grains = pieces(total, grain);
    const int64_t first = grains * index / count * grain;
    const int64_t end = grains * (index + 1) / count * grain;
    return (stretch){(int32_t)(first < total ? first : total),
                     (int32_t)(end < total ? end : total)};
}

/* Cores seldom run equally fast, so a thread that has done its share helps with the others'. */
enum { MOST_TAKERS = 64 };

typedef struct {
    uint32_t takers;
    int32_t taken[MOST_TAKERS]; /* Of each share. Starts as zeros. */
} handout;

/* Gives each of `total` pieces once, and then -1. */
static inline int32_t take_piece(handout *h, int32_t total, uint32_t taker) {
    for (uint32_t turn = 0; turn < h->takers; turn++) {
        const uint32_t owner = (taker + turn) % h->takers;
        const stretch share = share_of(total, 1, owner, h->takers);
        const int32_t taken = __atomic_fetch_add(&h->taken[owner], 1, __ATOMIC_RELAXED);
        if (taken < share.end - share.first) {
            return share.first + taken;
        }
    }
    return -1;
}

/* `operations` counts single values. No result depends on how many threads take part. */
static inline void share_out(const ns_call *call, int64_t operations, task_function task,
                             void *context) {
    if (operations / LANES < LEAST_SHARED_WORK) {
        task(context, 0, 1);
    } else {
        ns_parallel(call, task, context);
    }
}

/* a * b of sizes that are not negative, or a number above any tensor's size. */
static inline int64_t capped_product(int64_t a, int64_t b) {
    const int64_t cap = INT64_C(1) << 31;
    const int64_t product = (a < cap ? a : cap) * (b < cap ? b : cap);
    return product < cap ? product : cap;
}

#endif
