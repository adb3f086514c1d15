/* An application and an agent that share one arena. */
#include "nodestep/agent.h"
#include "toy.h"

static ns_agent agent;
static ns_arena_lock lock;
static uint32_t last_words[3];

/* A reply ends with the words of its DONE record. */
static void keep_last(void *context, const void *data, size_t bytes) {
    (void)context;
    if (bytes == sizeof last_words) {
        memcpy(last_words, data, bytes);
    }
}

static ns_status open_debugger(void) {
    ns_agent_handle(&agent, (const uint8_t[]){NS_COMMAND_OPEN}, 1);
    return (ns_status)(last_words[0] % NS_DONE_COMPLETE);
}

static void boot(void (*build)(void)) {
    build();
    lock = (ns_arena_lock){0};
    config.lock = &lock;
    start();
    ns_agent_init(&agent, &(ns_agent_config){.image = &image,
                                             .image_bytes = sizeof image,
                                             .memory = config.arena,
                                             .memory_bytes = config.arena_bytes,
                                             .kernels = kernels,
                                             .kernel_count = KERNEL_COUNT,
                                             .write = keep_last,
                                             .lock = &lock});
}

static void debug_a_pass(void) {
    CHECK_OK(open_debugger());
    CHECK_OK(ns_set_input(&agent.session, 0, (const int32_t[]){50, 50}, TENSOR_BYTES));
    CHECK_OK(ns_run(&agent.session, NULL, NULL));
}

static void test_no_call_touches_an_arena_that_is_being_debugged(void) {
    uint8_t before[ARENA_BYTES];
    ns_session another;
    ns_tensor tensor;
    uint64_t ticks;
    boot(build_chain);
    CHECK_OK(run());
    debug_a_pass();
    memcpy(before, config.arena, sizeof before);

    CHECK_EQ(ns_open(&another, &config), NS_ERR_ARENA_BUSY);
    CHECK_EQ(set_x(2), NS_ERR_ARENA_BUSY);
    CHECK_EQ(ns_lend_input(&session, 0, &tensor), NS_ERR_ARENA_BUSY);
    CHECK_EQ(run(), NS_ERR_ARENA_BUSY);
    CHECK_EQ(ns_get_output(&session, 0, &tensor), NS_ERR_ARENA_BUSY);
    CHECK_EQ(ns_get_node_output(&session, 3, 0, &tensor), NS_ERR_ARENA_BUSY);
    CHECK_EQ(ns_begin_pass(&session), NS_ERR_ARENA_BUSY);
    CHECK_EQ(ns_reset_state(&session), NS_ERR_ARENA_BUSY);
    CHECK_EQ(ns_rewind(&session), NS_ERR_ARENA_BUSY);
    CHECK_EQ(ns_replace(&session, A), NS_ERR_ARENA_BUSY);
    CHECK_EQ(supply(X, 2), NS_ERR_ARENA_BUSY);
    CHECK_EQ(ns_time(&session, &(ns_timer){.number = 1}, &ticks), NS_ERR_ARENA_BUSY);
    CHECK(memcmp(before, config.arena, sizeof before) == 0);
}

static void test_nothing_of_the_debuggers_passes_for_the_applications(void) {
    boot(build_chain);
    CHECK_OK(run());
    debug_a_pass();
    ns_agent_release_arena(&agent);
    CHECK(agent.session.header == NULL);
    CHECK_EQ(value_of(Y), -NS_ERR_STALE);
    CHECK_NEEDS(run(), X);
    CHECK_OK(set_x(1));
    CHECK_OK(run());
    CHECK_EQ(value_of(Y), 23);
}

static void test_lost_state_is_reported_once(void) {
    boot(build_stateful);
    CHECK_OK(run());
    debug_a_pass();
    ns_agent_release_arena(&agent);
    CHECK_EQ(set_x(1), NS_ERR_STATE_LOST);
    CHECK_OK(set_x(1));
    CHECK_OK(run());
    CHECK_EQ(value_of(B), 202);
}

static ns_status interrupt(void *context, ns_session *running, int32_t node) {
    ns_tensor tensor;
    (void)context;
    CHECK_EQ(open_debugger(), NS_ERR_ARENA_BUSY);
    return ns_get_node_output(running, node, 0, &tensor);
}

static void test_a_call_under_way_finishes_first(void) {
    boot(build_chain);
    CHECK_OK(ns_run(&session, interrupt, NULL));
    CHECK_EQ(set_x(2), NS_ERR_ARENA_BUSY);
    /* The host gives up, and has never had the arena. */
    ns_agent_release_arena(&agent);
    CHECK_EQ(value_of(Y), 23);
    CHECK_OK(open_debugger());
}

int main(void) {
    test_no_call_touches_an_arena_that_is_being_debugged();
    test_nothing_of_the_debuggers_passes_for_the_applications();
    test_lost_state_is_reported_once();
    test_a_call_under_way_finishes_first();
    return 0;
}
