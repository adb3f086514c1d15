/* Memory checks, statistics and watchpoints. They are optional: link commands/check_memory.c and
 * commands/statistics.c to have them. docs/reference/inspection.md says what they find. */
#ifndef NODESTEP_INSPECT_H
#define NODESTEP_INSPECT_H

#include "nodestep/commands_inspect.h"
#include "nodestep/session.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    ns_finding_kind kind;
    int32_t node;
    int32_t tensor; /* Or NS_NONE. */
    uint32_t offset;
    uint32_t bytes;
} ns_finding;

typedef struct {
    void (*on_finding)(void *context, const ns_finding *finding);
    /* Optional. Before NS_FINDING_OLD_OUTPUT it gets each output twice, from runs that differ only
     * in the byte that the outputs were filled with. */
    void (*on_evidence)(void *context, const ns_tensor *output, uint8_t fill);
    void *context;
    void *stack_limit; /* Optional: the lowest address of the caller's stack, which grows down. */

    /* Set by the check: the stack that the kernel used, or NS_NONE without a `stack_limit`. */
    int32_t stack_bytes;
} ns_memory_check;

/* Executes to `node`, running that node several times over differently filled memory. Findings
 * are not failures. After NS_FINDING_DAMAGED_SESSION the session is closed, and the result is
 * NS_ERR_NOT_OPEN. */
ns_status ns_check_memory(ns_session *session, int32_t node, ns_memory_check *check);

/* Statistics of the stored values. */
typedef struct {
    /* These cover the finite values; all 0 if none is. */
    double minimum;
    double maximum;
    double mean;
    double variance;

    uint32_t nans;
    uint32_t infinities;
    uint32_t zeros; /* Equal to the zero point, or to 0 without one. */
    /* Integers at either end of their type. An end that is the zero point, as after a ReLU, does
     * not count. */
    uint32_t saturated;
} ns_statistics;

/* `tensor` is one that the session has just handed out. */
void ns_get_statistics(ns_session *session, const ns_tensor *tensor, ns_statistics *statistics);

typedef struct {
    int32_t node;        /* Whose outputs to watch, or NS_NONE for every node's but constants. */
    uint32_t conditions; /* NS_WATCH_* */
    /* The range that is allowed, in real values: quantized tensors are dequantized. */
    double minimum;
    double maximum;
    double saturation; /* The share that is allowed, from 0 to 1. */
} ns_watchpoint;

typedef struct {
    const ns_watchpoint *watchpoints;
    uint32_t count;

    /* Set on a stop. The node is the one at the cursor. */
    uint32_t watchpoint;
    uint32_t output;
    uint32_t tripped; /* NS_WATCH_* */
    ns_statistics statistics;
} ns_watch;

/* An ns_observer whose context is an ns_watch. ns_run(&session, ns_watch_node, &watch) returns
 * NS_STOPPED at the first node that trips a watchpoint; call it again to carry on. */
ns_status ns_watch_node(void *watch, ns_session *session, int32_t node);

#ifdef __cplusplus
}
#endif

#endif
