#include "reference/ranking.h"

#include "reference/elements.h"
#include "reference/floating_point.h"

/* An integer that is ordered as the element is. */
static int64_t key_of(const ns_ranking *ranking, uint32_t position) {
    if (ranking->dtype != NS_DTYPE_FLOAT32) {
        return ns_load_int(ranking->row, ranking->dtype, position * ranking->step);
    }
    const float value = ((const float *)ranking->row)[position * ranking->step];
    const int64_t magnitude = ns_magnitude_bits(value);
    return ns_is_nan(value) ? INT64_MAX : value < 0 ? -magnitude : magnitude;
}

static bool comes_before(const ns_ranking *ranking, uint32_t a, uint32_t b) {
    const int64_t first = key_of(ranking, a);
    const int64_t second = key_of(ranking, b);
    return first == second ? a < b : (first > second) == ranking->largest;
}

static void sift_down(ns_ranking *ranking, uint32_t parent) {
    uint32_t *heap = ranking->heap;
    const uint32_t sinking = heap[parent];
    for (uint32_t child = 2 * parent + 1; child < ranking->left; child = 2 * parent + 1) {
        if (child + 1 < ranking->left && comes_before(ranking, heap[child + 1], heap[child])) {
            child++;
        }
        if (comes_before(ranking, sinking, heap[child])) {
            break;
        }
        heap[parent] = heap[child];
        parent = child;
    }
    heap[parent] = sinking;
}

void ns_ranking_start(ns_ranking *ranking) {
    for (uint32_t i = 0; i < ranking->left; i++) {
        ranking->heap[i] = i;
    }
    for (uint32_t i = ranking->left / 2; i > 0; i--) {
        sift_down(ranking, i - 1);
    }
}

uint32_t ns_ranking_next(ns_ranking *ranking) {
    const uint32_t best = ranking->heap[0];
    ranking->heap[0] = ranking->heap[--ranking->left];
    sift_down(ranking, 0);
    return best;
}

void ns_ranking_revise(ns_ranking *ranking) {
    sift_down(ranking, 0);
}
