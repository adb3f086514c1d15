/* nodestep/inspect.h, as firmware without a server uses it. */
#include "nodestep/inspect.h"
#include "toy.h"

static ns_finding found[4];
static uint32_t found_count;

static void keep(void *context, const ns_finding *finding) {
    (void)context;
    CHECK_EQ(found_count < COUNT(found), true);
    found[found_count++] = *finding;
}

static ns_memory_check check = {.on_finding = keep};

static void check_every_node(void) {
    found_count = 0;
    for (int32_t node = 0; (uint32_t)node < image.header.step_count; node++) {
        CHECK_OK(ns_check_memory(&session, node, &check));
    }
}

static void healthy_graphs_keep_their_values(void) {
    build_chain();
    start();
    check_every_node();
    CHECK_EQ(found_count, 0);
    CHECK_EQ(check.stack_bytes, NS_NONE);
    CHECK_EQ(value_of(Y), 23);
    CHECK_EQ(ns_check_memory(&session, 4, &check), NS_ERR_ARGUMENT);

    build_stateful();
    start();
    check_every_node();
    CHECK_EQ(found_count, 0);
    CHECK_EQ(value_of(B), 202);
}

static ns_status add_and_scribble(const ns_call *call) {
    const ns_status status = run_add(call);
    if (call->node == 3) {
        *(int32_t *)ns_input(call, 1).data = -1;
    }
    return status;
}

static void damage_names_the_node_and_the_tensor(void) {
    static const ns_kernel scribbler = {"toy/add", check_pairs, add_and_scribble};
    static const ns_kernel *const mine[] = {&scribbler, &accumulate_kernel, &nest_kernel};
    build_chain();
    config.kernels = mine;
    start();
    check_every_node();
    CHECK_EQ(found_count, 1);
    CHECK_EQ(found[0].kind, NS_FINDING_DAMAGED_TENSOR);
    CHECK_EQ(found[0].node, 3);
    CHECK_EQ(found[0].tensor, C);
}

static void a_cancelled_check_leaves_no_filled_tensor_readable(void) {
    build_chain();
    start();
    toy.cancelled_node = 3;
    CHECK_EQ(ns_check_memory(&session, 3, &check), NS_CANCELLED);
    CHECK_EQ(value_of(B), -NS_ERR_STALE);
    CHECK_EQ(session.cursor, NS_NONE);
}

static void a_watchpoint_stops_a_run_that_then_carries_on(void) {
    const ns_watchpoint point = {.node = NS_NONE, .conditions = NS_WATCH_RANGE, .maximum = 11.5};
    ns_watch watch = {.watchpoints = &point, .count = 1};
    build_chain();
    start();
    CHECK_EQ(ns_run(&session, ns_watch_node, &watch), NS_STOPPED);
    CHECK_EQ(session.cursor, 1);
    CHECK_EQ(watch.output, 1);
    CHECK_EQ(watch.statistics.maximum == 12, true);
    CHECK_EQ(ns_run(&session, ns_watch_node, &watch), NS_STOPPED);
    CHECK_EQ(session.cursor, 3);
    CHECK_OK(ns_run(&session, ns_watch_node, &watch));
}

int main(void) {
    healthy_graphs_keep_their_values();
    damage_names_the_node_and_the_tensor();
    a_cancelled_check_leaves_no_filled_tensor_readable();
    a_watchpoint_stops_a_run_that_then_carries_on();
    return 0;
}
