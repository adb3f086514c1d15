/* The largest or the smallest of each group, or its position. As in the reference, the first of
 * equal elements wins. An int8 is compared as a float, which holds it exactly. */
#ifndef NODESTEP_VECTOR_EXTREMES_H
#define NODESTEP_VECTOR_EXTREMES_H

#include <math.h>

#include "reference/elements.h"
#include "tuned/vector/groups.h"
#include "tuned/vector/same_operands.h"

typedef struct {
    grouping groups;
    bool is_float;
    bool wants_position;
    int32_t flip; /* The sign bit, if the smallest is wanted. */
} extreme_search;

/* Each lane's largest value so far. */
typedef struct {
    vf value;
    vi position;
    vi met_nan;
} leaders;

/* Lanes beyond a group hold its neighbours, since whole vectors are quicker than parts. */
INLINE vf candidates_at(const extreme_search *s, int32_t at) {
    const grouping *g = &s->groups;
    const int32_t available = g->outer * g->size * g->inner - at;
    const vf values =
        s->is_float ? vf_load_part((const float *)g->x + at, available)
                    : __builtin_convertvector(vi_load_s8((const int8_t *)g->x + at, available), vf);
    return (vf)((vi)values ^ s->flip);
}

INLINE void challenge(leaders *l, vf candidates, vi positions) {
    l->position = (vi)vf_select(candidates > l->value, (vf)positions, (vf)l->position);
    l->value = vf_max(candidates, l->value);
    l->met_nan |= candidates != candidates;
}

/* `first` is the index of the group's first element. */
INLINE void store_extreme(const extreme_search *s, int32_t output, int32_t first, int32_t position,
                          bool met_nan) {
    const grouping *g = &s->groups;
    const int32_t at = first + position * g->inner;
    if (s->wants_position) {
        ns_store_int(g->y.data, g->y.dtype, (uint32_t)output, position);
    } else if (s->is_float) {
        ((float *)g->y.data)[output] = met_nan ? NAN : ((const float *)g->x)[at];
    } else {
        ((int8_t *)g->y.data)[output] = ((const int8_t *)g->x)[at];
    }
}

INLINE void search_row(const extreme_search *s, int32_t output, int32_t first) {
    const int32_t size = s->groups.size;
    const vf start = vf_splat(candidates_at(s, first)[0]);
    leaders l = {.value = start};
    int32_t at = 0;
    for (; size - at > LANES; at += LANES) {
        challenge(&l, candidates_at(s, first + at), lane_numbers() + at);
    }
    challenge(&l, vf_select(lanes_below(size - at), candidates_at(s, first + at), start),
              lane_numbers() + at);
    const vf earliness = vf_select(l.value < vf_greatest(l.value), vf_splat(-INFINITY),
                                   __builtin_convertvector(-l.position, vf));
    store_extreme(s, output, first, -(int32_t)vf_greatest(earliness), vi_any(l.met_nan));
}

INLINE void search_columns(const extreme_search *s, output_vector v) {
    leaders l = {.value = candidates_at(s, v.input)};
    for (int32_t step = 0; step < s->groups.size; step++) {
        challenge(&l, candidates_at(s, v.input + step * s->groups.inner), vi_splat(step));
    }
    for (int32_t lane = 0; lane < v.count; lane++) {
        store_extreme(s, v.output + lane, v.input + lane, l.position[lane], l.met_nan[lane]);
    }
}

TARGET static void search_share(void *context, uint32_t index, uint32_t count) {
    const extreme_search s = *(const extreme_search *)context;
    const stretch mine = share_of(output_vectors(&s.groups), 1, index, count);
    for (int32_t i = mine.first; i < mine.end; i++) {
        const output_vector v = output_vector_at(&s.groups, i);
        if (s.groups.inner > 1) {
            search_columns(&s, v);
            continue;
        }
        for (int32_t row = 0; row < v.count; row++) {
            search_row(&s, v.output + row, v.input + row * s.groups.size);
        }
    }
}

static ns_status search(const ns_call *call, ns_walk_axis axis, bool smallest, bool position) {
    const ns_tensor x = ns_input(call, 0);
    extreme_search s = {grouping_of(call, axis), x.dtype == NS_DTYPE_FLOAT32, position,
                        smallest ? INT32_MIN : 0};
    share_out(call, (int64_t)x.count * MOVE_WORK, search_share, &s);
    return NS_OK;
}

static bool check_reduce_extreme(const ns_call *call) {
    const ns_reduce_params *params = call->params;
    const bool is_int8 = ns_input(call, 0).dtype == NS_DTYPE_INT8;
    return runs_here(call,
                     is_int8 ? &ns_kernel_reference_reduce_int : &ns_kernel_reference_reduce_f32) &&
           (params->operation == NS_REDUCE_MAX || params->operation == NS_REDUCE_MIN) &&
           groups_suit_vectors(call, &params->groups);
}

static ns_status run_reduce_extreme(const ns_call *call) {
    const ns_reduce_params *params = call->params;
    return search(call, params->groups.reduced.axes[0], params->operation == NS_REDUCE_MIN, false);
}

static bool check_arg_extreme(const ns_call *call) {
    const ns_arg_extreme_params *params = call->params;
    const ns_tensor x = ns_input(call, 0);
    return runs_here(call, &ns_kernel_reference_arg_extreme) && x.count > 0 && !params->last &&
           (x.dtype == NS_DTYPE_FLOAT32 || x.dtype == NS_DTYPE_INT8) &&
           params->along.size <= NS_VECTOR_LARGEST_GROUP;
}

static ns_status run_arg_extreme(const ns_call *call) {
    const ns_arg_extreme_params *params = call->params;
    const ns_walk_axis axis = {params->along.size, (int32_t)params->along.inner};
    return search(call, axis, params->smallest != 0, true);
}

#endif
