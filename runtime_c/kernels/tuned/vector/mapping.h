/* Walks the operands of element-wise operators, and divides them among threads. */
#ifndef NODESTEP_VECTOR_MAPPING_H
#define NODESTEP_VECTOR_MAPPING_H

#include "reference/broadcast.h"
#include "tuned/vector/copies.h"
#include "tuned/vector/shares.h"

/* Threads then write to different cache lines. */
enum { ELEMENT_GRAIN = 64 };

enum { MOST_MAPPED_INPUTS = 3 };

typedef struct {
    const uint8_t *data;
    int32_t step;      /* From one column to the next: 0 or 1 elements. */
    int32_t row_bytes; /* From one row to the next. 0 repeats the row. */
} area_input;

/* Consecutive rows of the output, and where their inputs are. */
typedef struct {
    const ns_call *call;
    area_input inputs[MOST_MAPPED_INPUTS];
    uint8_t *output;
    int32_t rows;
    int32_t columns;
} area;

typedef void (*area_function)(const area *p);

typedef struct {
    area first; /* The whole output is made of areas like this one. */
    area_function function;
    uint32_t input_count;
    ns_tensor inputs[MOST_MAPPED_INPUTS];
    ns_tensor output;
} mapping;

static int32_t element_bytes(const ns_tensor *tensor) {
    return (int32_t)ns_dtype_bytes(tensor->dtype);
}

/* A bit for each input that does not repeat along this axis, which counts from the last. */
static uint32_t advancing_inputs(const mapping *m, uint32_t axis) {
    uint32_t bits = 0;
    for (uint32_t k = 0; k < m->input_count; k++) {
        const ns_tensor *x = &m->inputs[k];
        const bool advances =
            x->count == m->output.count || (axis < x->rank && x->shape[x->rank - 1 - axis] > 1);
        bits |= (uint32_t)advances << k;
    }
    return bits;
}

/* Joins axes, from `*axis` on, for as long as the same inputs advance. Returns their size. */
static int32_t join_axes(const mapping *m, uint32_t *axis, uint32_t *advancing) {
    int32_t joined = 1;
    for (*advancing = 0; *axis < m->output.rank; ++*axis) {
        const int32_t size = m->output.shape[m->output.rank - 1 - *axis];
        if (size > 1) {
            const uint32_t bits = advancing_inputs(m, *axis);
            if (joined > 1 && bits != *advancing) {
                break;
            }
            *advancing = bits;
            joined *= size;
        }
    }
    return joined;
}

/* Rows such as an RGB pixel would leave most lanes idle, so LANES of them are joined into one. */
enum { LONGEST_JOINED_ROW = 2 * LANES };

static bool joins_rows(const mapping *m, const area *p) {
    bool joins = p->rows >= 4 * LANES && p->columns < LONGEST_JOINED_ROW && p->columns != LANES;
    for (uint32_t k = 0; k < m->input_count; k++) {
        joins = joins && (p->inputs[k].step == 1 || p->inputs[k].row_bytes == 0);
    }
    return joins;
}

/* An input that repeats its row is replaced by LANES copies of it. */
static void map_joined_rows(const mapping *m, area p) {
    float copies[MOST_MAPPED_INPUTS][LANES * LONGEST_JOINED_ROW];
    area joined = p;
    joined.rows = p.rows / LANES;
    joined.columns = p.columns * LANES;
    for (uint32_t k = 0; k < m->input_count; k++) {
        area_input *x = &joined.inputs[k];
        if (x->step == 1 && x->row_bytes == 0) {
            const int32_t bytes = p.columns * element_bytes(&m->inputs[k]);
            copy_runs((uint8_t *)copies[k], x->data, &(runs){LANES, bytes, bytes, 0, NULL});
            x->data = (const uint8_t *)copies[k];
        }
        x->row_bytes *= LANES;
        p.inputs[k].data += joined.rows * x->row_bytes;
    }
    m->function(&joined);
    p.output += joined.rows * joined.columns * element_bytes(&m->output);
    p.rows %= LANES;
    m->function(&p);
}

/* The area that starts at this element of the output. */
static void map_from(const mapping *m, int32_t index, int32_t rows, int32_t columns) {
    area p = m->first;
    for (uint32_t k = 0; index > 0 && k < m->input_count; k++) {
        const ns_tensor *x = &m->inputs[k];
        p.inputs[k].data = x->count == m->output.count
                               ? p.inputs[k].data + index * element_bytes(x)
                               : ns_broadcast_source(x, &m->output, (uint32_t)index);
    }
    p.output += index * element_bytes(&m->output);
    p.rows = rows;
    p.columns = columns;
    if (joins_rows(m, &p)) {
        map_joined_rows(m, p);
    } else {
        m->function(&p);
    }
}

static void map_share(void *context, uint32_t index, uint32_t count) {
    const mapping *m = context;
    const int32_t rows = m->first.rows;
    const int32_t columns = m->first.columns;
    if (rows == 1) {
        const stretch mine = share_of(columns, ELEMENT_GRAIN, index, count);
        if (mine.first < mine.end) {
            map_from(m, mine.first, 1, mine.end - mine.first);
        }
        return;
    }
    const stretch mine = share_of((int32_t)m->output.count / columns, 1, index, count);
    for (int32_t row = mine.first; row < mine.end;) {
        const int32_t taken = least(rows - row % rows, mine.end - row);
        map_from(m, row * columns, taken, columns);
        row += taken;
    }
}

/* Covers the output with areas. Each of the first `input_count` inputs broadcasts to the output
 * or has as many elements. If all have as many, every area is a single row. No element has more
 * than four bytes. */
static ns_status map(const ns_call *call, uint32_t input_count, area_function function) {
    mapping m;
    m.function = function;
    m.input_count = input_count;
    m.output = ns_output(call, 0);
    if (m.output.count == 0) {
        return NS_OK;
    }
    for (uint32_t k = 0; k < input_count; k++) {
        m.inputs[k] = ns_input(call, k);
    }
    uint32_t axis = 0, along_row, between_rows;
    m.first = (area){.call = call, .output = m.output.data};
    m.first.columns = join_axes(&m, &axis, &along_row);
    m.first.rows = join_axes(&m, &axis, &between_rows);
    for (uint32_t k = 0; k < input_count; k++) {
        const int32_t step = along_row >> k & 1;
        const int32_t row_bytes = (step ? m.first.columns : 1) * element_bytes(&m.inputs[k]);
        m.first.inputs[k] =
            (area_input){m.inputs[k].data, step, between_rows >> k & 1 ? row_bytes : 0};
    }
    share_out(call, (int64_t)m.output.count * MOVE_WORK, map_share, &m);
    return NS_OK;
}

/* These load from column `at` of a row, of which `left` columns remain. */
INLINE vf floats_at(area_input x, int32_t row, int32_t at, int32_t left) {
    const float *values = (const void *)(x.data + (ptrdiff_t)row * x.row_bytes);
    if (x.step == 0) {
        return vf_splat(*values);
    }
    fetch_ahead(values + at);
    return vf_load_part(values + at, left);
}

INLINE vi ints_at(area_input x, int32_t row, int32_t at, int32_t left) {
    const int8_t *values = (const int8_t *)x.data + (ptrdiff_t)row * x.row_bytes;
    return x.step ? vi_load_s8(values + at, left) : vi_splat(*values);
}

#endif
