/* The cursor: executing nodes, replaying a pass, and moving on to the next. */
#include <string.h>

#include "internal.h"

ns_status ns_rewind(ns_session *session) {
    NS_TRY(ns_enter(session));
    const ns_image_header *header = session->header;
    ns_forget_inputs(session, false);
    memcpy(ns_arena_at(session, header->state_offset), ns_starting_state(session),
           header->state_bytes);
    session->cursor = NS_NONE;
    session->unobserved = false;
    return ns_leave(session, NS_OK);
}

ns_status ns_fail_node(ns_session *session, const char *message) {
    session->fault = (ns_fault){session->running_node, NS_NONE, message};
    session->running_node = NS_NONE;
    session->depth = 0;
    /* A kernel that failed may have written anywhere. */
    ns_forget_inputs(session, true);
    ns_rewind(session);
    return NS_ERR_NODE_FAILED;
}

ns_status ns_abandon_node(ns_session *session, const char *message) {
    const ns_status status = ns_fail_node(session, message);
    if (session->config.lock) {
        session->config.lock->calls = 0; /* The calls that were under way never return. */
    }
    return status;
}

/* Checksums a fixed number of bytes before `end`, so that the cost per node does not grow with the
 * graph. */
static size_t sum_before(const uint8_t *end, uint32_t bytes) {
    enum { MOST_BYTES = 256 };
    size_t sum = 0;
    for (size_t left = bytes < MOST_BYTES ? bytes : MOST_BYTES; left > 0;) {
        size_t word = *(end - left);
        /* By bytes alone, this would take longer than many a small node. */
        if (left % sizeof word == 0) {
            memcpy(&word, end - left, sizeof word);
            left -= sizeof word;
        } else {
            left--;
        }
        sum = sum * 33 + word;
    }
    return sum;
}

/* What a write just before the first tensor would hit. */
static size_t sum_of_own_data(const ns_session *session) {
    const ns_image_header *header = session->header;
    return sum_before(ns_arena_at(session, header->bookkeeping_bytes), header->bookkeeping_bytes) +
           sum_before(ns_starting_state(session) + header->state_bytes, header->state_bytes) * 31;
}

static ns_status run_kernel(ns_session *session, const ns_kernel *kernel, int32_t node,
                            uint32_t times) {
    const ns_call call = ns_call_for(session, node);
    const ns_counter *counter = session->counter;
    const size_t own_data = sum_of_own_data(session);
    ns_status status = NS_OK;

    session->fault.message = NULL;
    session->running_node = node;
    const uint64_t start = counter ? counter->read() : 0;
    while (times-- && status == NS_OK) {
        status = kernel->run(&call);
    }
    if (counter) {
        session->node_ticks = ns_ticks_since(counter, start);
    }
    if (sum_of_own_data(session) != own_data) {
        session->running_node = NS_NONE;
        (void)ns_start_over(session);
        return ns_report(session, NS_ERR_SESSION_DAMAGED, node, NS_NONE);
    }
    if (status != NS_OK) {
        return ns_fail_node(session, session->fault.message);
    }
    session->running_node = NS_NONE;
    return NS_OK;
}

/* Runs one node, `times` times over, and puts the cursor on it. Its inputs must be live. */
ns_status ns_call_node(ns_session *session, int32_t node, uint32_t times) {
    const ns_config *config = &session->config;
    const ns_kernel *kernel = ns_kernel_for(session, node);

    session->node_ticks = 0;
    if (kernel) {
        if (config->before_node && !config->before_node(config->context, node)) {
            return ns_report(session, NS_CANCELLED, node, NS_NONE);
        }
        NS_TRY(run_kernel(session, kernel, node, times));
    }
    ns_finish_node(session, node, times);
    return NS_OK;
}

/* Puts the cursor on a node whose kernel has just run. */
void ns_finish_node(ns_session *session, int32_t node, uint32_t times) {
    session->nodes_executed += times;
    session->cursor = node;
    session->unobserved = true;

    const ns_node_record *record = ns_node_at(session->header, node);
    for (uint32_t i = 0; i < record->output_count; i++) {
        uint8_t *mark = &ns_marks(session)[ns_outputs_of(session->header, record)[i]];
        if (*mark & NS_MARK_REPLACED) {
            *mark = NS_MARK_REPLACED;
        }
    }
}

/* Lets a node with NS_NODE_OWNS_STATE run again. */
void ns_restore_own_state(ns_session *session, const ns_node_record *node) {
    const int32_t *inputs = ns_ids_at(session->header, node->operands);
    for (uint32_t i = 0; i < node->input_count; i++) {
        const ns_tensor input = ns_view(session, inputs[i]);
        if (input.role == NS_ROLE_STATE) {
            memcpy(input.data, (uint8_t *)input.data + session->header->state_bytes, input.bytes);
        }
    }
}

/* ns_execute, without completing the pass. `node` may be -1. */
ns_status ns_advance(ns_session *session, int32_t node, ns_observer observer, void *context) {
    if (node < session->cursor) {
        ns_rewind(session);
    }
    for (;;) {
        NS_TRY(ns_require_supplied(session));
        if (session->unobserved) {
            session->unobserved = false;
            if (observer) {
                NS_TRY(observer(context, session, session->cursor));
            }
        }
        if (session->cursor == node) {
            return NS_OK;
        }
        NS_TRY(ns_call_node(session, session->cursor + 1, 1));
    }
}

static ns_status execute(ns_session *session, int32_t node, ns_observer observer, void *context) {
    if (node < 0 || node > ns_last_node(session)) {
        return ns_report(session, NS_ERR_ARGUMENT, node, NS_NONE);
    }
    const ns_status status = ns_advance(session, node, observer, context);
    /* An observer may have stopped the call at the last node, which was reached all the same. */
    session->complete |= session->cursor == ns_last_node(session);
    return status;
}

ns_status ns_execute(ns_session *session, int32_t node, ns_observer observer, void *context) {
    NS_RETURN_AS_OWNER(session, execute(session, node, observer, context));
}

ns_status ns_run(ns_session *session, ns_observer observer, void *context) {
    return ns_execute(session, ns_last_node(session), observer, context);
}

static void begin_pass_from(ns_session *session, const void *state) {
    const ns_image_header *header = session->header;
    uint8_t *marks = ns_marks(session);
    if (state) {
        memcpy(ns_starting_state(session), state, header->state_bytes);
    }
    for (uint32_t id = 0; id < header->tensors.count; id++) {
        if (marks[id] & NS_MARK_REPLACED) {
            marks[id] = 0;
        }
    }
    session->complete = false;
    ns_rewind(session);
}

static ns_status begin_pass(ns_session *session) {
    const bool state_moves_on = session->complete && session->header->state_bytes != 0;
    if (state_moves_on) {
        const ns_status status = ns_advance(session, ns_last_node(session), NULL, NULL);
        if (status == NS_ERR_NODE_FAILED) {
            /* A pass that cannot finish must not block every later one. */
            session->complete = false;
        }
        NS_TRY(status);
    }
    begin_pass_from(session,
                    state_moves_on ? ns_arena_at(session, session->header->state_offset) : NULL);
    return NS_OK;
}

ns_status ns_begin_pass(ns_session *session) {
    NS_RETURN_AS_OWNER(session, begin_pass(session));
}

ns_status ns_reset_state(ns_session *session) {
    NS_TRY(ns_enter(session));
    const ns_image_header *header = session->header;
    begin_pass_from(session,
                    header->state_bytes ? ns_view(session, header->initial_state).data : NULL);
    return ns_leave(session, NS_OK);
}
