/* For operators that make one output from each group of inputs along some adjacent axes. */
#ifndef NODESTEP_VECTOR_GROUPS_H
#define NODESTEP_VECTOR_GROUPS_H

#include "params/reduce.h"
#include "params/vector_functions.h"
#include "tuned/vector/shares.h"

/* The input is [outer, size, inner], and the output [outer, inner]. */
typedef struct {
    const void *params;
    const void *x;
    ns_tensor y;
    int32_t outer;
    int32_t size;
    int32_t inner;
} grouping;

/* Outputs that are made together: of consecutive rows if `inner` is 1, and otherwise of one. */
typedef struct {
    int32_t input; /* The index of the first. */
    int32_t output;
    int32_t count;
} output_vector;

static int32_t output_vectors(const grouping *g) {
    return g->inner == 1 ? pieces(g->outer, LANES) : g->outer * pieces(g->inner, LANES);
}

static inline output_vector output_vector_at(const grouping *g, int32_t index) {
    if (g->inner == 1) {
        const int32_t row = index * LANES;
        return (output_vector){row * g->size, row, least(g->outer - row, LANES)};
    }
    const int32_t row = index / pieces(g->inner, LANES);
    const int32_t column = index % pieces(g->inner, LANES) * LANES;
    return (output_vector){row * g->size * g->inner + column, row * g->inner + column,
                           least(g->inner - column, LANES)};
}

static bool groups_suit_vectors(const ns_call *call, const ns_groups *groups) {
    const ns_walk_axis axis = groups->reduced.axes[0];
    return ns_input(call, 0).count > 0 && groups->reduced.rank == 1 && axis.stride > 0 &&
           ns_output(call, 0).count % (uint32_t)axis.stride == 0 &&
           axis.size <= NS_VECTOR_LARGEST_GROUP;
}

static grouping grouping_of(const ns_call *call, ns_walk_axis axis) {
    const ns_tensor y = ns_output(call, 0);
    return (grouping){.params = call->params,
                      .x = ns_input(call, 0).data,
                      .y = y,
                      .outer = (int32_t)y.count / axis.stride,
                      .size = (int32_t)axis.size,
                      .inner = axis.stride};
}

#endif
