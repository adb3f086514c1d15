/* The cursor, staleness, replacements, failures, state and nesting. */
#include "toy.h"

static void walk_forward_and_back(void) {
    enum { STALE = -NS_ERR_STALE };
    const int32_t expected[][7] = {{1, 10, STALE, STALE, STALE, STALE, STALE},
                                   {1, 10, 11, STALE, STALE, STALE, STALE},
                                   {STALE, 10, 11, 11, 12, STALE, STALE},
                                   {STALE, 10, STALE, 11, 12, 11, STALE},
                                   {STALE, 10, STALE, STALE, 12, 11, 23}};
    const int32_t cursors[] = {-1, 0, 1, 1, 2, 3, 3, 2, 0};
    const uint32_t executed[] = {0, 1, 2, 2, 3, 4, 4, 7, 8};
    build_chain();
    start();
    for (size_t i = 0; i < COUNT(cursors); i++) {
        CHECK_EQ(step_to(cursors[i]), cursors[i] < 0 ? NS_ERR_ARGUMENT : NS_OK);
        for (int32_t id = X; id <= Y; id++) {
            CHECK_EQ(value_of(id), expected[cursors[i] + 1][id]);
        }
        CHECK_EQ(session.cursor, cursors[i]);
        CHECK_EQ(session.nodes_executed, executed[i]);
        CHECK_EQ(session.complete, i >= 5);
    }
    ns_tensor tensor;
    CHECK_EQ(step_to(4), NS_ERR_ARGUMENT);
    CHECK_EQ(ns_get_node_output(&session, 1, 2, &tensor), NS_ERR_ARGUMENT);
    CHECK_EQ(ns_get_output(&session, 1, &tensor), NS_ERR_ARGUMENT);
    CHECK_EQ(ns_set_input(&session, 0, spare, 4), NS_ERR_ARGUMENT);
    CHECK_EQ(supply(X, 5), NS_ERR_READ_ONLY);
    CHECK_EQ(supply(A, 5), NS_ERR_READ_ONLY);
}

static ns_status observe(void *context, ns_session *observed, int32_t node) {
    int32_t *next = context;
    ns_tensor tensor;
    CHECK_EQ(node, (*next)++);
    CHECK_OK(ns_get_node_output(observed, node, 0, &tensor));
    return node == 1 ? NS_CANCELLED : NS_OK;
}

static void observer_sees_each_node_once(void) {
    int32_t next = 0;
    build_chain();
    start();
    CHECK_OK(ns_replace(&session, A));
    CHECK_NEEDS(ns_run(&session, observe, &next), A);
    CHECK_EQ(next, 0);
    CHECK_OK(supply(A, 5));
    CHECK_EQ(ns_run(&session, observe, &next), NS_CANCELLED);
    CHECK_EQ(session.cursor, 1);
    CHECK_OK(ns_run(&session, observe, &next));
    CHECK_EQ(next, 4);
}

static void inputs_without_room_in_spare_are_asked_for(void) {
    const int32_t two = 2;
    build_chain();
    config.spare_bytes--;
    CHECK_OK(open_toy());
    CHECK_NEEDS(run(), X);
    CHECK_OK(ns_write(&session, X, 0, &two, 4));
    CHECK_NEEDS(run(), X);
    CHECK_OK(ns_write(&session, X, 4, &two, 4));
    CHECK_OK(step_to(0));
    ns_rewind(&session);
    CHECK_OK(run());
    CHECK_NEEDS(step_to(0), X);
    CHECK_OK(supply(X, 2));
    CHECK_OK(run());
    CHECK_EQ(value_of(Y), 25);
}

static void lent_input_outdates_the_spare_copy(void) {
    ns_tensor input;
    build_chain();
    start();
    CHECK_OK(ns_lend_input(&session, 0, &input));
    memset(input.data, 0, input.bytes);
    CHECK_OK(run());
    CHECK_EQ(value_of(Y), 21);
    CHECK_NEEDS(step_to(0), X);
}

static void replacements_hold_until_the_next_pass(void) {
    build_chain();
    start();
    CHECK_EQ(ns_replace(&session, W), NS_ERR_READ_ONLY);
    CHECK_OK(run());
    CHECK_OK(ns_replace(&session, B));
    for (int replay = 0; replay < 2; replay++) {
        CHECK_NEEDS(run(), B);
        CHECK_EQ(value_of(B), -NS_NEEDS_TENSOR);
        CHECK_OK(supply(B, 50));
        CHECK_OK(run());
        CHECK_EQ(value_of(Y), 62);
        ns_rewind(&session);
    }
    CHECK_OK(ns_begin_pass(&session));
    CHECK_OK(run());
    CHECK_EQ(value_of(Y), 23);
}

static void replaced_alias(void) {
    build_chain();
    start();
    CHECK_OK(step_to(2));
    CHECK_OK(ns_replace(&session, V));
    CHECK_OK(supply(V, 50));
    CHECK_EQ(value_of(B), -NS_ERR_STALE);
    CHECK_OK(run());
    CHECK_EQ(value_of(Y), 62);

    image.tensors[B].last = 3;
    image.operands[3][1] = B;
    start();
    CHECK_EQ(ns_replace(&session, V), NS_ERR_SHARED);
    CHECK_EQ(session.fault.tensor, B);
    CHECK_EQ(session.fault.node, 3);
}

static void failed_node_keeps_inputs_replacements_and_state(void) {
    build_stateful();
    start();
    CHECK_OK(ns_replace(&session, A));
    CHECK_NEEDS(run(), A);
    CHECK_OK(supply(A, 5));
    toy.failing_node = 1;
    CHECK_EQ(run(), NS_ERR_NODE_FAILED);
    CHECK_EQ(session.fault.node, 1);
    CHECK(strcmp(session.fault.message, "told to fail") == 0);
    CHECK_EQ(session.cursor, -1);
    CHECK(!session.complete);
    toy.failing_node = NS_NONE;
    CHECK_NEEDS(run(), A);
    CHECK_OK(supply(A, 5));
    CHECK_OK(run());
    CHECK_EQ(value_of(B), 106);
}

static void state_moves_on_only_after_a_complete_pass(void) {
    build_stateful();
    start();
    CHECK_OK(step_to(0));
    CHECK_OK(set_x(1));
    CHECK_EQ(value_of(S), 100);
    CHECK_OK(run());
    CHECK_OK(step_to(0));
    CHECK_EQ(value_of(A), 101);
    /* The rewound pass is finished first, on its own input. */
    CHECK_OK(set_x(7));
    CHECK_EQ(value_of(S), 202);
    CHECK_OK(run());
    CHECK_EQ(value_of(B), 418);
    ns_reset_state(&session);
    CHECK_EQ(value_of(S), 100);

    /* A pass that can no longer finish must not bar the next. */
    CHECK_OK(run());
    ns_rewind(&session);
    toy.failing_node = 1;
    CHECK_EQ(set_x(1), NS_ERR_NODE_FAILED);
    CHECK_OK(set_x(1));
    CHECK_EQ(value_of(S), 100);
}

static void nested_nodes(void) {
    build_nested(8);
    start();
    CHECK_EQ(step_to(1), NS_ERR_ARGUMENT);
    toy.failing_node = 8;
    CHECK_EQ(run(), NS_ERR_NODE_FAILED);
    CHECK_EQ(session.fault.node, 0);
    toy.failing_node = NS_NONE;
    CHECK_OK(set_x(1));
    CHECK_OK(run());
    CHECK_EQ(value_of(A), 11);
    CHECK_EQ(session.nodes_executed, 1);

    build_nested(9);
    start();
    CHECK_EQ(run(), NS_ERR_NODE_FAILED);

    const uint32_t bad_ranges[][2] = {{0, 1}, {1, 1}, {2, 2}, {2, UINT32_MAX}};
    for (size_t i = 0; i < COUNT(bad_ranges); i++) {
        build_nested(2);
        memcpy(image.params[1], bad_ranges[i], sizeof bad_ranges[i]);
        start();
        CHECK_EQ(run(), NS_ERR_NODE_FAILED);
    }
}

static void cancelled_run_carries_on(void) {
    build_chain();
    start();
    toy.cancelled_node = 3;
    CHECK_EQ(run(), NS_CANCELLED);
    CHECK_EQ(session.cursor, 2);
    toy.cancelled_node = NS_NONE;
    CHECK_OK(run());
    CHECK_EQ(value_of(Y), 23);
    CHECK_EQ(session.nodes_executed, 4);
}

int main(void) {
    walk_forward_and_back();
    observer_sees_each_node_once();
    inputs_without_room_in_spare_are_asked_for();
    lent_input_outdates_the_spare_copy();
    replacements_hold_until_the_next_pass();
    replaced_alias();
    failed_node_keeps_inputs_replacements_and_state();
    state_moves_on_only_after_a_complete_pass();
    nested_nodes();
    cancelled_run_carries_on();
    return 0;
}
