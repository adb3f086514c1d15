/* The micro-kernels: a tile of weighted sums, kept in registers from start to end. */
#ifndef NODESTEP_VECTOR_TILE_H
#define NODESTEP_VECTOR_TILE_H

#include "tuned/vector/shares.h"

/* Each row is read a word at a time, and each column a vector at a time. */
typedef struct {
    const uint8_t *const *rows; /* TILE_ROWS, of which those past `row_count` repeat a real one. */
    int32_t row_count;
    const int32_t *segments; /* Where each stretch of a row starts, in bytes. */
    int32_t segment_count;
    int32_t words; /* In a segment. */
    const uint8_t *columns;
    size_t column_bytes;
    int32_t column_count;
    /* Memory to fetch meanwhile, advancing by `ahead_step` with each word. It need not exist. */
    uintptr_t ahead;
    uintptr_t ahead_step;
} tile;

typedef enum { FLOATS, OPERANDS, HALVES } word_kind;

/* Floats are held as their bits. */
typedef struct {
    vi at[TILE_VECTORS][TILE_ROWS];
} tile_sums;

/* How many columns the next tile takes. A lone column wastes loads, so four become two and two. */
static inline int32_t tile_columns(int32_t remaining) {
    return TILE_VECTORS > 2 && remaining == 4 ? 2 : least(remaining, TILE_VECTORS);
}

/* Floats and integers apart, or the compiler would move them between registers. */
typedef struct {
    const uint8_t *row[TILE_ROWS];
    vf floats[TILE_VECTORS][TILE_ROWS];
    vi ints[TILE_VECTORS][TILE_ROWS];
} running_sums;

INLINE void add_product(vf *real, vi *whole, vi word, vi vector, word_kind kind) {
    if (kind == FLOATS) {
        *real = vf_add_product(*real, (vf)word, (vf)vector);
    } else {
        *whole =
            kind == HALVES ? vi_dot_halves(*whole, word, vector) : vi_dot(*whole, word, vector);
    }
}

/* Adds the word `at` of each row, times a vector of each column. */
INLINE void add_word(running_sums *s, size_t at, const uint8_t *column, size_t column_bytes,
                     word_kind kind, int rows, int columns) {
    vi vectors[TILE_VECTORS];
    UNROLLED for (int c = 0; c < columns; c++) {
        vectors[c] = vi_load(column + (size_t)c * column_bytes);
    }
    UNROLLED for (int r = 0; r < rows; r++) {
        const vi word = vi_load_splat(s->row[r] + at);
        UNROLLED for (int c = 0; c < columns; c++) {
            add_product(&s->floats[c][r], &s->ints[c][r], word, vectors[c], kind);
        }
    }
}

/* Adds the tile's products to the sums. The last three arguments are constants, so that the loops
 * over the tile disappear. */
INLINE void add_tile(const tile *t, running_sums *s, word_kind kind, int rows, int columns) {
    /* Words. With more, the compiler runs out of registers: sooner in a unit with narrow tiles. */
    enum { ROUND = TILE_VECTORS > 2 ? 2 : 1 };
    UNROLLED for (int r = 0; r < rows; r++) {
        s->row[r] = t->rows[r];
    }
    const uint8_t *column = t->columns;
    uintptr_t ahead = t->ahead;
    int32_t segment = 0;
    do {
        size_t at = (size_t)t->segments[segment];
        const size_t end = at + 4 * (size_t)t->words;
        const size_t rounds_end = at + 4 * (size_t)(t->words - t->words % ROUND);
        while (kind == FLOATS && columns > 1 && at != rounds_end) {
            __builtin_prefetch((const void *)ahead, 0, 2);
            ahead += ROUND * t->ahead_step;
            UNROLLED for (size_t word = 0; word < ROUND; word++) {
                add_word(s, at + 4 * word, column + word * VECTOR_BYTES, t->column_bytes, kind,
                         rows, columns);
            }
            at += 4 * ROUND;
            column += ROUND * VECTOR_BYTES;
        }
        for (; at != end; at += 4, column += VECTOR_BYTES) {
            add_word(s, at, column, t->column_bytes, kind, rows, columns);
        }
    } while (++segment < t->segment_count);
}

enum { TURNS = 4 };

INLINE void add_to_row(running_sums *s, int row, const uint8_t *word, const uint8_t *column,
                       size_t column_bytes, word_kind kind, int columns) {
    UNROLLED for (int c = 0; c < columns; c++) {
        add_product(&s->floats[c][row], &s->ints[c][row], vi_load_splat(word),
                    vi_load(column + (size_t)c * column_bytes), kind);
    }
}

/* The words of a single row take turns among several sums, or each product would wait for the one
 * before. The sums of the other rows serve for that. */
INLINE void add_one_row(const tile *t, running_sums *s, word_kind kind, int columns) {
    const uint8_t *column = t->columns;
    for (int32_t segment = 0; segment < t->segment_count; segment++) {
        const uint8_t *word = t->rows[0] + t->segments[segment];
        int32_t left = t->words;
        for (; left >= TURNS; left -= TURNS) {
            UNROLLED for (int turn = 0; turn < TURNS; turn++, word += 4, column += VECTOR_BYTES) {
                add_to_row(s, turn, word, column, t->column_bytes, kind, columns);
            }
        }
        for (; left > 0; left--, word += 4, column += VECTOR_BYTES) {
            add_to_row(s, 0, word, column, t->column_bytes, kind, columns);
        }
    }
    UNROLLED for (int c = 0; c < columns; c++) {
        UNROLLED for (int turn = 1; turn < TURNS; turn++) {
            s->floats[c][0] += s->floats[c][turn];
            s->ints[c][0] = vi_wrapping_add(s->ints[c][0], s->ints[c][turn]);
        }
    }
}

INLINE void multiply_fixed(const tile *t, tile_sums *sums, word_kind kind, int rows, int columns) {
    running_sums s;
    UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
        UNROLLED for (int c = 0; c < columns; c++) {
            s.floats[c][r] = (vf){0};
            s.ints[c][r] = (vi){0};
        }
    }
    if (rows == 1) {
        add_one_row(t, &s, kind, columns);
    } else {
        add_tile(t, &s, kind, rows, columns);
    }
    UNROLLED for (int r = 0; r < rows; r++) {
        UNROLLED for (int c = 0; c < columns; c++) {
            sums->at[c][r] = kind == FLOATS ? (vi)s.floats[c][r] : s.ints[c][r];
        }
    }
}

INLINE void multiply_rows(const tile *t, tile_sums *sums, word_kind kind, int rows) {
    if (t->column_count == TILE_VECTORS) {
        multiply_fixed(t, sums, kind, rows, TILE_VECTORS);
    } else if (t->column_count == 1 || TILE_VECTORS == 2) {
        multiply_fixed(t, sums, kind, rows, 1);
    } else {
        multiply_fixed(t, sums, kind, rows, 2);
    }
}

INLINE void multiply(const tile *t, tile_sums *sums, word_kind kind) {
    if (t->row_count == 1) {
        multiply_rows(t, sums, kind, 1);
    } else if (t->row_count <= TILE_ROWS / 2) {
        multiply_rows(t, sums, kind, TILE_ROWS / 2);
    } else {
        multiply_rows(t, sums, kind, TILE_ROWS);
    }
}

/* A segment is one tap, at which a row holds a value for each lane of each column. */
INLINE void multiply_lanes(const tile *t, tile_sums *sums, bool is_float) {
    for (int32_t c = 0; c < t->column_count; c++) {
        const uint8_t *weights = t->columns + (size_t)c * t->column_bytes;
        const size_t channels = (size_t)c * LANES * (is_float ? sizeof(float) : sizeof(operand));
        vf floats[TILE_ROWS];
        vi ints[TILE_ROWS];
        UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
            floats[r] = (vf){0};
            ints[r] = (vi){0};
        }
        int32_t tap = 0;
        do {
            const vi weight = vi_load(weights + (size_t)tap * VECTOR_BYTES);
            const size_t at = (size_t)t->segments[tap] + channels;
            UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
                if (is_float) {
                    floats[r] = vf_add_product(floats[r], (vf)vi_load(t->rows[r] + at), (vf)weight);
                } else {
                    ints[r] = vi_add_product(ints[r], vi_load_operands(t->rows[r] + at), weight);
                }
            }
        } while (++tap < t->segment_count);
        UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
            sums->at[c][r] = is_float ? (vi)floats[r] : ints[r];
        }
    }
}

#define MICRO_KERNEL TARGET static __attribute__((noinline)) void

MICRO_KERNEL multiply_f32(const tile *t, tile_sums *sums) {
    multiply(t, sums, FLOATS);
}

MICRO_KERNEL multiply_s8(const tile *t, tile_sums *sums) {
    multiply(t, sums, OPERANDS);
}

MICRO_KERNEL multiply_s16(const tile *t, tile_sums *sums) {
    multiply(t, sums, HALVES);
}

MICRO_KERNEL multiply_lanes_f32(const tile *t, tile_sums *sums) {
    multiply_lanes(t, sums, true);
}

MICRO_KERNEL multiply_lanes_s8(const tile *t, tile_sums *sums) {
    multiply_lanes(t, sums, false);
}

/* A tile of one column that has a single lane. The vectors run along the rows instead. */
MICRO_KERNEL multiply_by_line(const tile *t, const float *line, float sums[TILE_ROWS]) {
    vf lanes[TILE_ROWS];
    UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
        lanes[r] = (vf){0};
    }
    for (int32_t at = 0; at < t->words; at += LANES) {
        const int32_t count = t->words - at;
        const vf values = vf_load_part(line + at, count);
        UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
            const float *row = (const void *)t->rows[r];
            lanes[r] = vf_add_product(lanes[r], values, vf_load_part(row + at, count));
        }
    }
    UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
        sums[r] = vf_total(lanes[r]);
    }
}

/* The rounding error of a running sum grows with its length, so a long one is made of parts. */
enum { SHORT_SUM = 1024 };

TARGET static void multiply_f32_in_parts(const tile *t, tile_sums *sums) {
    enum { PART = 256 };
    if (t->segment_count * t->words <= SHORT_SUM) {
        multiply_f32(t, sums);
        return;
    }
    int32_t start;
    tile part = *t;
    part.segments = &start;
    part.segment_count = 1;
    memset(sums, 0, sizeof *sums);
    for (int32_t segment = 0; segment < t->segment_count; segment++) {
        for (int32_t word = 0; word < t->words; word += PART) {
            tile_sums more;
            start = t->segments[segment] + 4 * word;
            part.words = least(t->words - word, PART);
            multiply_f32(&part, &more);
            part.columns += part.words * VECTOR_BYTES;
            part.ahead += (uintptr_t)part.words * part.ahead_step;
            for (int32_t c = 0; c < t->column_count; c++) {
                for (int32_t r = 0; r < t->row_count; r++) {
                    sums->at[c][r] = (vi)((vf)sums->at[c][r] + (vf)more.at[c][r]);
                }
            }
        }
    }
}

#endif
