/* Shared by the core's files. Everything here trusts an image that ns_validate_image accepted. */
#ifndef NODESTEP_CORE_INTERNAL_H
#define NODESTEP_CORE_INTERNAL_H

#include "nodestep/session.h"

#define NS_TRY(call)                                                                               \
    do {                                                                                           \
        const ns_status status_ = (call);                                                          \
        if (status_ != NS_OK) {                                                                    \
            return status_;                                                                        \
        }                                                                                          \
    } while (0)

/* The body of a public call that touches the arena: makes `call` only while the session owns it. */
#define NS_RETURN_AS_OWNER(session, call)                                                          \
    do {                                                                                           \
        NS_TRY(ns_enter(session));                                                                 \
        return ns_leave(session, call);                                                            \
    } while (0)

/* Each tensor's byte of bookkeeping. */
enum {
    NS_MARK_PRESENT = 1, /* The arena holds what the caller wrote to this input or replacement. */
    NS_MARK_SAVED = 2,   /* The spare memory holds this input. */
    NS_MARK_REPLACED = 4
};

static inline const void *ns_at(const ns_image_header *header, uint32_t offset) {
    return (const uint8_t *)header + offset;
}

static inline const int32_t *ns_ids_at(const ns_image_header *header, uint32_t offset) {
    return ns_at(header, offset);
}

static inline const ns_tensor_record *ns_tensor_at(const ns_image_header *header, int32_t id) {
    return (const ns_tensor_record *)ns_at(header, header->tensors.offset) + id;
}

static inline const ns_node_record *ns_node_at(const ns_image_header *header, int32_t node) {
    return (const ns_node_record *)ns_at(header, header->nodes.offset) + node;
}

static inline const int32_t *ns_outputs_of(const ns_image_header *header,
                                           const ns_node_record *node) {
    return ns_ids_at(header, node->operands) + node->input_count;
}

static inline int32_t ns_last_node(const ns_session *session) {
    return (int32_t)session->header->step_count - 1;
}

static inline uint8_t *ns_arena_at(const ns_session *session, uint32_t offset) {
    return (uint8_t *)session->config.arena + offset;
}

/* For each kernel of the image, its index among the config's kernels. */
static inline uint16_t *ns_kernel_map(const ns_session *session) {
    return session->config.arena;
}

static inline uint8_t *ns_marks(const ns_session *session) {
    return ns_arena_at(session, session->header->kernels.count * (uint32_t)sizeof(uint16_t));
}

static inline uint8_t *ns_starting_state(const ns_session *session) {
    return ns_arena_at(session, session->header->state_offset + session->header->state_bytes);
}

static inline uint64_t ns_ticks_since(const ns_counter *counter, uint64_t start) {
    const uint64_t elapsed = counter->read() - start;
    return counter->bits < 64 ? elapsed & (((uint64_t)1 << counter->bits) - 1) : elapsed;
}

/* Whether [offset, offset + bytes) lies within [0, limit), without overflow. */
static inline bool ns_fits(uint32_t offset, uint32_t bytes, uint32_t limit) {
    return offset <= limit && bytes <= limit - offset;
}

/* arena.c. Each ns_enter that returns NS_OK needs an ns_leave, which passes `status` on. */
ns_status ns_enter(ns_session *session);
ns_status ns_leave(ns_session *session, ns_status status);

/* validate.c */
ns_status ns_validate_image(const void *image, size_t bytes, ns_fault *fault);

/* open.c */
ns_status ns_start_over(ns_session *session);

/* call.c */
ns_tensor ns_view(const ns_session *session, int32_t id);
ns_call ns_call_for(ns_session *session, int32_t node);
const ns_kernel *ns_kernel_for(const ns_session *session, int32_t node); /* NULL: does nothing. */

/* tensors.c */
ns_status ns_report(ns_session *session, ns_status status, int32_t node, int32_t tensor);
uint8_t *ns_spare_place(const ns_session *session, int32_t id);
ns_status ns_require_supplied(ns_session *session);
void ns_forget_inputs(ns_session *session, bool all);

/* execute.c */
ns_status ns_fail_node(ns_session *session, const char *message);
ns_status ns_advance(ns_session *session, int32_t node, ns_observer observer, void *context);
ns_status ns_call_node(ns_session *session, int32_t node, uint32_t times);
void ns_finish_node(ns_session *session, int32_t node, uint32_t times);
void ns_restore_own_state(ns_session *session, const ns_node_record *node);

#endif
