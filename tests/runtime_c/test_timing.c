/* The timing loop, on scripted counters that make every expected total exact. */
#include "toy.h"

static ns_counter counter;
static ns_timer timer;
static uint64_t ticks;

static uint64_t read_wrapping(void) {
    return toy.now & (UINT64_MAX >> (64 - counter.bits));
}

static uint64_t read_frozen(void) {
    return 7;
}

/* Reading takes time too, or nothing would show that this clock moves. */
static uint64_t read_coarse(void) {
    return toy.now++ / 1000;
}

static void start_timing(int32_t node, uint32_t number, uint32_t min_repeat_ms) {
    counter = (ns_counter){"clock", read_wrapping, 1000000, 64, NS_COUNTER_TIME};
    timer = (ns_timer){.node = node, .number = number, .min_repeat_ms = min_repeat_ms};
    config.counters = &counter;
    config.counter_count = 1;
    toy.cost = 100;
    start();
}

static ns_status repeat(void) {
    return ns_time(&session, &timer, &ticks);
}

static void one_warm_up(void) {
    build_chain();
    start_timing(3, 5, 0);
    for (uint32_t repeats = 1; repeats <= 3; repeats++) {
        CHECK_OK(repeat());
        CHECK_EQ(ticks, 500);
        CHECK_EQ(toy.runs[3], 1 + 5 * repeats);
    }
    CHECK_EQ(toy.runs[0], 1);
    CHECK_EQ(value_of(Y), 23);
    CHECK(!session.complete);
}

/* A repeat outlasts many wraps of the 16-bit counter. */
static void number_grows_across_wraps(uint8_t bits) {
    build_chain();
    config.before_node = NULL;
    start_timing(0, 1, 500);
    counter.bits = bits;
    for (int i = 0; i < 2; i++) {
        const uint32_t number = timer.number;
        toy.now = UINT64_MAX - 50;
        CHECK_OK(repeat());
        CHECK_EQ(ticks, 100 * timer.number);
        CHECK(ticks >= 500000 && ticks < 1000000);
        CHECK(i == 0 || timer.number == number);
    }
}

static void frozen_clock(void) {
    build_chain();
    start_timing(0, 1, 10);
    counter.read = read_frozen;
    CHECK_EQ(repeat(), NS_ERR_CLOCK_STUCK);
    counter.kind = NS_COUNTER_EVENTS;
    CHECK_OK(repeat());
    CHECK_EQ(ticks, 0);

    start_timing(0, 1, 0);
    CHECK_OK(repeat());
    toy.cost = 0;
    CHECK_EQ(repeat(), NS_ERR_CLOCK_STUCK);
}

static void coarse_clock(void) {
    build_chain();
    config.before_node = NULL;
    start_timing(0, 1, 0);
    counter.read = read_coarse;
    counter.hz = 1000;
    toy.cost = 10;
    CHECK_OK(repeat());
    CHECK(ticks >= 16);
    CHECK(ticks * 1000 / timer.number >= 9 && ticks * 1000 / timer.number <= 11);
}

/* Whole microseconds, given as nanoseconds. An interrupt comes during the second call. */
static uint64_t read_microseconds(void) {
    return (toy.now++ + (toy.runs[0] >= 2 ? 50000 : 0)) / 1000 * 1000;
}

static void clock_whose_step_is_many_ticks(void) {
    build_chain();
    config.before_node = NULL;
    start_timing(0, 1, 0);
    counter.read = read_microseconds;
    counter.hz = 1000000000;
    for (int i = 0; i < 10; i++) {
        CHECK_OK(repeat());
        CHECK(ticks / timer.number >= 93 && ticks / timer.number <= 107);
    }
}

static void whole_graph_resumes_after_asking_for_tensors(void) {
    build_chain();
    config.spare = NULL;
    start_timing(NS_NONE, 4, 0);
    CHECK_OK(ns_replace(&session, B));
    ns_status status;
    while ((status = repeat()) == NS_NEEDS_TENSOR) {
        toy.now += 12345;
        CHECK_OK(supply(session.fault.tensor, session.fault.tensor == X ? 1 : 50));
    }
    CHECK_OK(status);
    CHECK_EQ(ticks, 4 * 300);
    CHECK_EQ(toy.runs[0], 5);
    CHECK_EQ(value_of(Y), 62);
}

static void replacement_outlives_timing(void) {
    build_chain();
    start_timing(0, 2, 0);
    CHECK_OK(ns_replace(&session, A));
    CHECK_NEEDS(repeat(), A);
    CHECK_OK(supply(A, 5));
    CHECK_OK(repeat());
    CHECK_EQ(ticks, 200);
    CHECK_EQ(toy.runs[0], 3);
    CHECK_EQ(value_of(A), 5);
}

/* The state must be back at the reading before a call, and untouched at the one after it. */
static uint64_t read_watching_state(void) {
    static uint32_t readings;
    if (timer.phase != 0) { /* The warm-up also reads the clock to find its step. */
        CHECK_EQ(arena[STATE_AT / 4], readings++ % 2 ? 101 : 100);
    }
    return toy.now;
}

static void owned_state_is_restored_outside_the_measurement(void) {
    build_stateful();
    start_timing(0, 5, 0);
    counter.read = read_watching_state;
    CHECK_OK(repeat());
    CHECK_EQ(ticks, 500);
    CHECK_EQ(value_of(A), 101);

    toy.cancelled_node = 0;
    CHECK_EQ(repeat(), NS_CANCELLED);
    toy.cancelled_node = NS_NONE;
    CHECK_OK(run());
    CHECK_EQ(value_of(B), 202);
}

static void shared_state_is_replayed_and_does_not_move_on(void) {
    build_stateful();
    start_timing(1, 5, 0);
    CHECK_OK(repeat());
    CHECK_EQ(ticks, 500);
    CHECK_EQ(toy.runs[0], 6);
    CHECK_EQ(value_of(B), 202);
    CHECK_OK(set_x(1));
    CHECK_EQ(value_of(S), 100);
}

static void nothing_to_time(void) {
    build_chain();
    start_timing(2, 1, 10);
    CHECK_OK(repeat());
    CHECK_EQ(ticks, 0);
    CHECK_EQ(session.cursor, 2);
    timer.counter = 1;
    CHECK_EQ(repeat(), NS_ERR_UNSUPPORTED);
    start_timing(4, 1, 0);
    CHECK_EQ(repeat(), NS_ERR_ARGUMENT);
    start_timing(0, 0, 0);
    CHECK_EQ(repeat(), NS_ERR_ARGUMENT);
}

int main(void) {
    one_warm_up();
    number_grows_across_wraps(16);
    number_grows_across_wraps(32);
    number_grows_across_wraps(64);
    frozen_clock();
    coarse_clock();
    clock_whose_step_is_many_ticks();
    whole_graph_resumes_after_asking_for_tensors();
    replacement_outlives_timing();
    owned_state_is_restored_outside_the_measurement();
    shared_state_is_replayed_and_does_not_move_on();
    nothing_to_time();
    return 0;
}
