/* The agent answers the commands of nodestep/commands.h. It knows nothing of how they travel. */
#ifndef NODESTEP_AGENT_H
#define NODESTEP_AGENT_H

#include "nodestep/session.h"

#ifdef __cplusplus
extern "C" {
#endif

struct ns_agent;

typedef struct {
    uint32_t args[NS_MAX_ARGUMENTS];
    const uint8_t *payload;
    uint32_t payload_bytes;
} ns_request;

/* One command. Optional ones are objects of their own, so that a firmware pays only for those
 * that it lists. */
typedef struct {
    uint8_t opcode;
    uint8_t arg_count;
    bool needs_session;
    ns_status (*handle)(struct ns_agent *agent, const ns_request *request);
} ns_command;

/* Fill this with designated initializers: whatever is left zero is optional. */
typedef struct {
    /* A model that is linked in. Without one, images are uploaded to the start of `memory`. */
    const void *image;
    size_t image_bytes;

    /* Holds any uploaded image, then the arena. What is left over is spare. */
    void *memory;
    size_t memory_bytes;

    const ns_kernel *const *kernels;
    uint32_t kernel_count;
    const ns_counter *counters;
    uint32_t counter_count;
    const ns_command *const *extra_commands;
    uint32_t extra_command_count;

    /* "key=value" texts that describe the target, such as "cpu=cortex-m4". Ends with NULL. */
    const char *const *facts;

    /* The lowest address and the size of the stack on which requests run, to measure its use. */
    void *stack;
    size_t stack_bytes;

    /* Takes the next bytes of a reply. They may change as soon as it returns. */
    void (*write)(void *context, const void *data, size_t bytes);
    bool (*before_node)(void *context, int32_t node); /* As in ns_config. */
    void *context;

    /* The same as in the application's ns_config, if that uses `memory` too. */
    ns_arena_lock *lock;
} ns_agent_config;

typedef struct ns_agent {
    ns_session session;

    /* Private. */
    ns_agent_config config;
    ns_timer timer;
    uint32_t uploaded_bytes;
} ns_agent;

void ns_agent_init(ns_agent *agent, const ns_agent_config *config);

/* Carries out one request and writes its whole reply. Any bytes are safe to pass. */
void ns_agent_handle(ns_agent *agent, const uint8_t *request, size_t bytes);

/* For a command, before it writes to the agent's memory. NS_ERR_ARENA_BUSY means that it has
 * interrupted a call of the application, and the host then asks again. */
ns_status ns_agent_take_arena(ns_agent *agent);

/* Closes the agent's session and gives the arena back, if it is shared. Call it between requests,
 * once the host has gone. The link does so itself. */
void ns_agent_release_arena(ns_agent *agent);

/* Writes one record of a reply. */
void ns_agent_reply(ns_agent *agent, ns_record_kind kind, const uint32_t *words,
                    uint32_t word_count, const void *payload, uint32_t payload_bytes);

/* Ends a reply. ns_agent_handle does this itself; a fault handler that has jumped out of it
 * calls this instead. */
void ns_agent_finish(ns_agent *agent, ns_status status);

#ifdef __cplusplus
}
#endif

#endif
