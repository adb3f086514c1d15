/* Run a model, or step through it, in memory that the caller owns. Nothing here allocates.
 *
 *     ns_session session;
 *     ns_open(&session, &config);
 *     ns_set_input(&session, 0, samples, sizeof samples);
 *     ns_run(&session, NULL, NULL);
 *     ns_get_output(&session, 0, &scores);
 *
 * A pass is one execution of the graph on one set of inputs, and the cursor is the last node
 * executed in it, -1 at first. No call hands out a stale tensor.
 *
 * Any call that executes may return NS_NEEDS_TENSOR: an input is unset or its memory has been
 * reused, or a replaced tensor is due. Give ns_write the tensor `session.fault.tensor`, then
 * repeat the call; it carries on from where it stopped.
 *
 * In firmware that can be debugged, any call may return NS_ERR_ARENA_BUSY. Once the debugger has
 * left, the session is as ns_open left it, and a model with state says so with NS_ERR_STATE_LOST.
 *
 * A session is not thread-safe. Sessions with arenas of their own are independent.
 */
#ifndef NODESTEP_SESSION_H
#define NODESTEP_SESSION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "nodestep/commands.h"
#include "nodestep/kernel.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Something that counts up and wraps to zero. One node must take less than one wrap. */
typedef struct {
    const char *name;
    uint64_t (*read)(void);
    uint64_t hz; /* Counts per second, or 0 if it does not measure time. */
    uint8_t bits;
    ns_counter_kind kind;
} ns_counter;

/* Says who owns an arena that the application shares with an agent. It starts as zeros, and its
 * fields are private. */
typedef struct {
    volatile uint32_t takeovers; /* Changes whenever the agent may have written to the arena. */
    volatile uint8_t calls;      /* The application's calls that are under way. They can nest. */
    volatile bool debugging;
} ns_arena_lock;

/* Fill this with designated initializers: whatever is left zero is optional. */
typedef struct {
    /* Both stay in place while the session is used, aligned as the image's header says. */
    const void *image;
    size_t image_bytes;
    void *arena;
    size_t arena_bytes;

    const ns_kernel *const *kernels;
    uint32_t kernel_count;

    /* Memory outside the plan. Inputs that the plan overwrites are kept here if they fit. */
    void *spare;
    size_t spare_bytes;

    /* For timing. The first counter is the clock. */
    const ns_counter *counters;
    uint32_t counter_count;

    /* Called before a node runs, outside any measurement; while a short node is being timed, only
     * about every 10 ms. Returning false cancels the call. */
    bool (*before_node)(void *context, int32_t node);
    void *context;

    /* Opens an image whose weights are damaged, so that a debugger can look at them. */
    bool skip_weight_check;

    /* The same as in the config of an agent that uses this arena too. */
    ns_arena_lock *lock;
} ns_config;

/* What the last call that did not return NS_OK was about. */
typedef struct {
    int32_t node;        /* Or NS_NONE. */
    int32_t tensor;      /* Or NS_NONE. */
    const char *message; /* From ns_fail, or the name of a missing kernel, or NULL. */
} ns_fault;

typedef struct ns_session {
    /* Read these freely; only the runtime writes them. */
    const ns_image_header *header; /* NULL until ns_open succeeds. */
    int32_t cursor;
    bool complete; /* A call other than timing has reached the pass's last node. */
    uint32_t nodes_executed;
    volatile int32_t running_node; /* For fault handlers: NS_NONE outside a kernel. */
    ns_fault fault;

    /* Private. */
    ns_config config;
    const ns_counter *counter; /* Measures each node while set. */
    uint64_t node_ticks;
    uint32_t takeovers; /* Copied from the lock at the last call. */
    bool unobserved;    /* The node at the cursor has yet to reach an observer. */
    bool ran_nested;    /* ns_run_nested sets this, for whoever cleared it. */
    uint8_t depth;
} ns_session;

/* Called with the cursor at `node`, so that its outputs can be read. Any status but NS_OK stops
 * execution there and is passed on. */
typedef ns_status (*ns_observer)(void *context, ns_session *session, int32_t node);

/* Validates the whole image, lets each kernel check its nodes, and sets the model's first state.
 * Every other call needs a session for which this has returned NS_OK. */
ns_status ns_open(ns_session *session, const ns_config *config);

/* Begins a new pass and copies in one input, of exactly its size. Other inputs keep their value. */
ns_status ns_set_input(ns_session *session, uint32_t index, const void *data, size_t bytes);

/* Begins a new pass and lends an input's memory, which the caller fills before executing. */
ns_status ns_lend_input(ns_session *session, uint32_t index, ns_tensor *tensor);

/* Executes from after the cursor to `node`, replaying the pass if `node` lies before the cursor.
 * `observer` may be NULL. After a failed node the cursor is -1. */
ns_status ns_execute(ns_session *session, int32_t node, ns_observer observer, void *context);

/* ns_execute, to the last node. */
ns_status ns_run(ns_session *session, ns_observer observer, void *context);

/* These never execute. The view points into the arena: it holds until the cursor next moves,
 * or an agent that shares the arena next handles a request. */
ns_status ns_get_output(ns_session *session, uint32_t index, ns_tensor *tensor);
ns_status ns_get_node_output(ns_session *session, int32_t node, uint32_t index, ns_tensor *tensor);
ns_status ns_get_tensor(ns_session *session, int32_t id, ns_tensor *tensor);

/* 0 for a node that does not exist. */
uint32_t ns_node_output_count(const ns_session *session, int32_t node);

/* Drops replacements and puts the cursor at -1. After a complete pass, the model's state moves on
 * to what that pass leaves, which may mean finishing it first. */
ns_status ns_begin_pass(ns_session *session);

/* Begins a new pass from the model's first state. */
ns_status ns_reset_state(ns_session *session);

/* Puts the cursor at -1 within the same pass. */
ns_status ns_rewind(ns_session *session);

/* For a fault handler that has jumped out of a kernel: ends the node as a failed one. */
ns_status ns_abandon_node(ns_session *session, const char *message);

/* Declares that, until the next pass, the caller supplies this node output. It is asked for with
 * NS_NEEDS_TENSOR whenever its node has run. */
ns_status ns_replace(ns_session *session, int32_t id);

/* Writes part of an input (cursor at -1) or of a replaced tensor (cursor at its node). Write the
 * parts in order: the tensor counts as present once its last byte is written. */
ns_status ns_write(ns_session *session, int32_t id, uint32_t offset, const void *data,
                   uint32_t bytes);

/* Timing. Set the first four fields, leave the rest zero, and call ns_time once per repeat. */
typedef struct {
    int32_t node;           /* NS_NONE times the whole graph. */
    uint32_t number;        /* Calls per repeat. The first repeat may raise it. */
    uint32_t min_repeat_ms; /* `number` grows until a repeat lasts this long. */
    uint32_t counter;       /* Index into the config's counters. */

    /* Private. */
    uint64_t ticks;
    uint64_t previous_ticks;
    uint32_t calls;
    uint32_t slice;
    uint32_t step;
    uint8_t phase;
    uint8_t stalls;
    bool mid_call;
} ns_timer;

/* Measures one repeat: `*ticks` is the total for `timer->number` calls. The first repeat follows
 * one untimed call, and fixes `number`. Every call sees the same inputs and state, and restoring
 * them is not measured. Leaves the cursor at the node, or at the last one. */
ns_status ns_time(ns_session *session, ns_timer *timer, uint64_t *ticks);

/* The CRC-32 of zlib. Pass 0 as `crc` to begin, or the result so far to continue. */
uint32_t ns_crc32(uint32_t crc, const void *data, size_t bytes);

#ifdef __cplusplus
}
#endif

#endif
