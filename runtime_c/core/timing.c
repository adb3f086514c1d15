/* The timing loop. It can stop for a tensor at any point and carry on, so all that it knows is in
 * the ns_timer. */
#include "internal.h"

enum { WARMING_UP, CALIBRATING, CONFIRMING, MEASURING, SAMPLE_READY };

enum {
    /* A batch of fewer steps of the clock is mostly the clock's rounding, so it is grown. */
    MIN_BATCH_STEPS = 16,
    MAX_GROWTH = 16,
    /* If the batch grows this many times in a row and takes no longer, the clock is stuck. */
    MAX_STALLS = 4,
    /* How often a clock is read to see whether it moves. */
    STUCK_READS = 1 << 24,
    /* How often it has to move to show its step, if it is fine and if it is coarse. */
    FINE_MOVES = 32,
    COARSE_MOVES = 3,
    SLICES_PER_SECOND = 100
};

static int32_t final_node(const ns_session *session, const ns_timer *timer) {
    return timer->node == NS_NONE ? ns_last_node(session) : timer->node;
}

static bool has_work(const ns_session *session, const ns_timer *timer) {
    int32_t node = timer->node == NS_NONE ? 0 : timer->node;
    while (node <= final_node(session, timer) && !ns_kernel_for(session, node)) {
        node++;
    }
    return node <= final_node(session, timer);
}

static ns_status add_node_ticks(void *context, ns_session *session, int32_t node) {
    ns_timer *timer = context;
    if (timer->node == NS_NONE || timer->node == node) {
        timer->ticks += session->node_ticks;
    }
    return NS_OK;
}

/* Times one call by replaying the pass, which is the only way to restore state that other nodes
 * have changed. */
static ns_status call_by_replay(ns_session *session, ns_timer *timer) {
    if (!timer->mid_call) {
        ns_rewind(session);
        timer->mid_call = true;
    }
    NS_TRY(ns_advance(session, final_node(session, timer), add_node_ticks, timer));
    timer->mid_call = false;
    timer->calls++;
    return NS_OK;
}

/* Outputs never overlap inputs, so a node can simply be called again. */
static ns_status call_in_place(ns_session *session, ns_timer *timer, uint32_t calls) {
    const ns_node_record *node = ns_node_at(session->header, timer->node);
    if (session->cursor != timer->node) {
        NS_TRY(ns_advance(session, timer->node - 1, NULL, NULL));
    }
    if (node->flags & NS_NODE_OWNS_STATE) {
        ns_restore_own_state(session, node);
        calls = 1;
    }
    const ns_status status = ns_call_node(session, timer->node, calls);
    if (status == NS_CANCELLED && (node->flags & NS_NODE_OWNS_STATE)) {
        /* The state was put back, so it no longer matches the cursor. */
        ns_rewind(session);
    }
    NS_TRY(status);
    timer->ticks += session->node_ticks;
    timer->calls += calls;
    return NS_OK;
}

static ns_status run_batch(ns_session *session, ns_timer *timer, uint32_t number) {
    const bool replays = timer->node == NS_NONE ||
                         (ns_node_at(session->header, timer->node)->flags & NS_NODE_SHARES_STATE);
    while (timer->calls < number) {
        const uint32_t left = number - timer->calls;
        const uint32_t calls = timer->slice != 0 && timer->slice < left ? timer->slice : left;
        NS_TRY(replays ? call_by_replay(session, timer) : call_in_place(session, timer, calls));
    }
    return NS_OK;
}

/* Calls between two readings of the counter: many, so that reading it costs little, but far too
 * few for it to wrap, and few enough for `before_node` to be called regularly. */
static uint32_t calls_per_slice(const ns_counter *counter, uint64_t ticks_per_call) {
    const uint32_t wrap_limit = (counter->bits < 32 ? (1u << counter->bits) - 1 : UINT32_MAX) / 16;
    const uint64_t time_limit = counter->hz / SLICES_PER_SECOND;
    const uint32_t budget = time_limit < wrap_limit ? (uint32_t)time_limit : wrap_limit;
    return ticks_per_call < budget ? budget / ((uint32_t)ticks_per_call + 1) : 1;
}

/* The ticks by which the clock really moves: 1000 if it gives whole microseconds as nanoseconds.
 * It is 1 for a clock that moves between any two readings, and 0 for one that never does. */
static uint32_t real_step(const ns_counter *counter) {
    uint64_t last = counter->read();
    uint32_t step = UINT32_MAX, moves = 0, reads = 0;
    while (moves < (moves == reads ? FINE_MOVES : COARSE_MOVES) && reads < STUCK_READS) {
        const uint32_t ticks = (uint32_t)ns_ticks_since(counter, last);
        last += ticks;
        reads++;
        if (ticks != 0) {
            moves++;
            step = ticks < step ? ticks : step;
        }
    }
    return moves == 0 ? 0 : moves == reads ? 1 : step;
}

/* Accepts the batch just run, or prepares another. */
static ns_status calibrate(const ns_counter *counter, ns_timer *timer) {
    const uint64_t asked = (timer->min_repeat_ms * counter->hz + 999) / 1000;
    const uint64_t least = (uint64_t)MIN_BATCH_STEPS * (timer->step ? timer->step : 1);
    const uint64_t wanted = asked > least ? asked : least;
    if (timer->ticks >= wanted || counter->kind == NS_COUNTER_EVENTS) {
        /* One interrupt can make a few calls seem long enough for a clock that would miss them. */
        const bool doubtful =
            timer->number < timer->step && asked < least && timer->phase == CALIBRATING;
        timer->phase = doubtful ? CONFIRMING : SAMPLE_READY;
        return NS_OK;
    }
    timer->phase = CALIBRATING;
    if (timer->ticks == 0 && timer->previous_ticks == 0 && timer->step == 0) {
        return NS_ERR_CLOCK_STUCK;
    }
    /* If the clock moves at all, zero ticks only means that it is coarse. */
    const bool stalled = timer->previous_ticks != 0 && timer->ticks <= timer->previous_ticks;
    timer->stalls = stalled ? (uint8_t)(timer->stalls + 1) : 0;
    timer->previous_ticks = timer->ticks;

    /* Aim a quarter too high, so that noise seldom costs another round. */
    uint64_t number = (uint64_t)timer->number * 2;
    if (timer->ticks != 0) {
        const uint64_t quarters =
            wanted / timer->ticks < MAX_GROWTH ? wanted * 5 / timer->ticks : MAX_GROWTH * 4;
        number = timer->number * quarters / 4 + 1;
    }
    if (timer->stalls == MAX_STALLS || number > UINT32_MAX) {
        return NS_ERR_CLOCK_STUCK;
    }
    timer->number = (uint32_t)number;
    return NS_OK;
}

static ns_status measure(ns_session *session, ns_timer *timer) {
    if (timer->phase == WARMING_UP) {
        NS_TRY(run_batch(session, timer, 1));
        timer->slice = calls_per_slice(session->counter, timer->ticks);
        if (session->counter->kind != NS_COUNTER_EVENTS) {
            timer->step = real_step(session->counter);
        }
        timer->ticks = 0;
        timer->calls = 0;
        timer->phase = CALIBRATING;
    }
    while (timer->phase < MEASURING) {
        NS_TRY(run_batch(session, timer, timer->number));
        NS_TRY(calibrate(session->counter, timer));
        if (timer->phase != SAMPLE_READY) {
            timer->ticks = 0;
            timer->calls = 0;
        }
    }
    if (timer->phase == MEASURING) {
        NS_TRY(run_batch(session, timer, timer->number));
        if (timer->ticks == 0 && session->counter->kind != NS_COUNTER_EVENTS) {
            return NS_ERR_CLOCK_STUCK;
        }
        timer->phase = SAMPLE_READY;
    }
    return NS_OK;
}

static ns_status time_repeat(ns_session *session, ns_timer *timer, uint64_t *ticks) {
    if (timer->node < NS_NONE || timer->node > ns_last_node(session) || timer->number == 0) {
        return ns_report(session, NS_ERR_ARGUMENT, timer->node, NS_NONE);
    }
    if (timer->counter >= session->config.counter_count) {
        return ns_report(session, NS_ERR_UNSUPPORTED, timer->node, NS_NONE);
    }
    if (has_work(session, timer)) {
        session->counter = &session->config.counters[timer->counter];
        const ns_status status = measure(session, timer);
        session->counter = NULL;
        if (status == NS_ERR_CLOCK_STUCK) {
            return ns_report(session, status, timer->node, NS_NONE);
        }
        NS_TRY(status);
    }
    /* Puts back any replacement that the calls overwrote. */
    NS_TRY(ns_advance(session, final_node(session, timer), NULL, NULL));

    *ticks = timer->ticks;
    timer->ticks = 0;
    timer->calls = 0;
    timer->phase = MEASURING;
    return NS_OK;
}

ns_status ns_time(ns_session *session, ns_timer *timer, uint64_t *ticks) {
    NS_RETURN_AS_OWNER(session, time_repeat(session, timer, ticks));
}
