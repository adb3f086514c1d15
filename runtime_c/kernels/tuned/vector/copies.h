/* Copies that are often too short to be worth a call of the C library. Like memmove, they stay
 * defined even if a damaged plan makes operands overlap. */
#ifndef NODESTEP_VECTOR_COPIES_H
#define NODESTEP_VECTOR_COPIES_H

#include "tuned/vector/types.h"

enum { LONGEST_INLINE_COPY = 2048 };

/* At least `piece` bytes, in pieces of which the last two may overlap. */
INLINE void copy_in_pieces(uint8_t *to, const uint8_t *from, int32_t bytes, int32_t piece) {
    for (int32_t at = 0;; at += piece) {
        const bool is_last = at >= bytes - piece;
        at = is_last ? bytes - piece : at;
        if (piece == VECTOR_BYTES) {
            vi_store(to + at, vi_load(from + at));
        } else {
            memmove(to + at, from + at, (size_t)piece);
        }
        if (is_last) {
            return;
        }
    }
}

/* Runs of `bytes` bytes, `to_step` bytes apart. Run i comes from `from_step` bytes times i or, if
 * there are `positions`, times positions[i]. */
typedef struct {
    int32_t count;
    int32_t bytes;
    ptrdiff_t to_step;
    ptrdiff_t from_step;
    const int32_t *positions;
} runs;

INLINE void copy_runs_by(uint8_t *to, const uint8_t *from, runs r, int32_t bytes, int32_t piece) {
    if (r.positions) {
        for (int32_t i = 0; i < r.count; i++) {
            copy_in_pieces(to + i * r.to_step, from + r.positions[i] * r.from_step, bytes, piece);
        }
        return;
    }
    for (int32_t i = 0; i < r.count; i++) {
        copy_in_pieces(to + i * r.to_step, from + i * r.from_step, bytes, piece);
    }
}

/* Each loop knows the size of its pieces, so that a piece is one load and one store. */
TARGET static void copy_runs(uint8_t *to, const uint8_t *from, const runs *r) {
    const int32_t bytes = r->bytes;
    if (bytes > LONGEST_INLINE_COPY) {
        copy_runs_by(to, from, *r, bytes, bytes);
    } else if (bytes >= VECTOR_BYTES) {
        copy_runs_by(to, from, *r, bytes, VECTOR_BYTES);
    } else if (bytes >= 16) {
        copy_runs_by(to, from, *r, bytes, 16);
    } else if (bytes == 4) {
        copy_runs_by(to, from, *r, 4, 4);
    } else if (bytes > 4) {
        copy_runs_by(to, from, *r, bytes, 4);
    } else if (bytes == 1) {
        copy_runs_by(to, from, *r, 1, 1);
    } else if (bytes > 1) {
        copy_runs_by(to, from, *r, bytes, 2);
    }
}

#endif
