/* Transposes a square of vectors in registers. */
#ifndef NODESTEP_VECTOR_TRANSPOSE_H
#define NODESTEP_VECTOR_TRANSPOSE_H

#include "tuned/vector/types.h"

/* Each round moves one bit of an element's column into the number of its row. */
INLINE void transpose_vectors(vf rows[LANES]) {
    UNROLLED for (int32_t round = 1; round < LANES; round *= 2) {
        vf next[LANES];
        UNROLLED for (int32_t i = 0; i < LANES / 2; i++) {
            next[i] = vf_evens(rows[2 * i], rows[2 * i + 1]);
            next[LANES / 2 + i] = vf_odds(rows[2 * i], rows[2 * i + 1]);
        }
        UNROLLED for (int32_t i = 0; i < LANES; i++) {
            rows[i] = next[i];
        }
    }
}

#endif
