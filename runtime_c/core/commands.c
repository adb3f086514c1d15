/* The commands that every target has. nodestep/commands.h gives their arguments and replies. */
#include <string.h>

#include "agent_internal.h"

static const void *held_image(const ns_agent *agent) {
    return agent->config.image ? agent->config.image : agent->config.memory;
}

static uint32_t held_bytes(const ns_agent *agent) {
    return agent->config.image ? (uint32_t)agent->config.image_bytes : agent->uploaded_bytes;
}

static uint32_t memory_bytes(const ns_agent *agent) {
    const uint32_t bytes = (uint32_t)agent->config.memory_bytes;
    return bytes == agent->config.memory_bytes ? bytes : UINT32_MAX;
}

static ns_status hello(ns_agent *agent, const ns_request *request) {
    const ns_agent_config *config = &agent->config;
    const uint32_t address = (uint32_t)(uintptr_t)config->memory | 1u << NS_MAX_ALIGNMENT_LOG2;
    const uint32_t target[] = {NS_PROTOCOL_VERSION, NS_IMAGE_VERSION, memory_bytes(agent),
                               address & (0u - address)};
    (void)request;
    ns_agent_reply(agent, NS_RECORD_TARGET, target, 4, NULL, 0);

    const ns_command *command;
    for (uint32_t i = 0; (command = ns_agent_command(agent, i)) != NULL; i++) {
        ns_agent_reply(agent, NS_RECORD_COMMAND, NULL, 0, &command->opcode, 1);
    }
    for (uint32_t i = 0; i < config->counter_count; i++) {
        const ns_counter *counter = &config->counters[i];
        const uint32_t words[] = {(uint32_t)counter->kind, counter->bits, (uint32_t)counter->hz,
                                  (uint32_t)(counter->hz >> 32)};
        ns_agent_reply_text(agent, NS_RECORD_COUNTER, words, 4, counter->name);
    }
    const ns_image_header *header = held_image(agent);
    const uint32_t linked = config->image != NULL;
    if (held_bytes(agent) >= sizeof *header &&
        (linked || held_bytes(agent) >= header->image_bytes)) {
        ns_agent_reply(agent, NS_RECORD_IMAGE, &linked, 1, header, sizeof *header);
    }
    return NS_OK;
}

static ns_status describe(ns_agent *agent, const ns_request *request) {
    const ns_agent_config *config = &agent->config;
    (void)request;
    for (const char *const *fact = config->facts; fact && *fact; fact++) {
        ns_agent_reply_text(agent, NS_RECORD_FACT, NULL, 0, *fact);
    }
    for (uint32_t i = 0; i < config->kernel_count; i++) {
        ns_agent_reply_text(agent, NS_RECORD_KERNEL, NULL, 0, config->kernels[i]->name);
    }
    return NS_OK;
}

static ns_status upload(ns_agent *agent, const ns_request *request) {
    const uint32_t offset = request->args[0];
    if (agent->config.image) {
        return NS_ERR_READ_ONLY;
    }
    if (offset > agent->uploaded_bytes ||
        !ns_fits(offset, request->payload_bytes, memory_bytes(agent))) {
        return NS_ERR_ARGUMENT;
    }
    NS_TRY(ns_agent_take_arena(agent));
    agent->session.header = NULL;
    memcpy((uint8_t *)agent->config.memory + offset, request->payload, request->payload_bytes);
    agent->uploaded_bytes = offset + request->payload_bytes;
    return NS_OK;
}

static ns_status open_image(ns_agent *agent, const ns_request *request) {
    const ns_agent_config *config = &agent->config;
    const ns_image_header *header = held_image(agent);
    (void)request;
    if (held_bytes(agent) < sizeof *header) {
        return NS_ERR_IMAGE_FORMAT;
    }
    NS_TRY(ns_agent_take_arena(agent));
    /* The header is not validated yet: these sums are only bounded here, and ns_open checks the
     * rest. */
    const uint32_t total = memory_bytes(agent);
    uint32_t start = 0;
    if (!config->image) {
        const uint32_t padding = (0u - agent->uploaded_bytes) & (header->arena_alignment - 1);
        start = ns_fits(agent->uploaded_bytes, padding, total) ? agent->uploaded_bytes + padding
                                                               : total;
    }
    const uint32_t end =
        ns_fits(start, header->arena_bytes, total) ? start + header->arena_bytes : total;
    const ns_config session = {.image = header,
                               .image_bytes = held_bytes(agent),
                               .arena = (uint8_t *)config->memory + start,
                               .arena_bytes = end - start,
                               .kernels = config->kernels,
                               .kernel_count = config->kernel_count,
                               .spare = (uint8_t *)config->memory + end,
                               .spare_bytes = total - end,
                               .counters = config->counters,
                               .counter_count = config->counter_count,
                               .before_node = config->before_node,
                               .context = config->context,
                               .skip_weight_check = true};
    agent->timer = (ns_timer){.number = 0};
    return ns_open(&agent->session, &session);
}

static ns_status read_bytes(ns_agent *agent, const ns_request *request) {
    ns_session *session = &agent->session;
    const uint32_t space = request->args[0], offset = request->args[2], length = request->args[3];
    const void *start = held_image(agent);
    uint32_t bytes = held_bytes(agent);

    if (space != NS_SPACE_IMAGE && !session->header) {
        return NS_ERR_NOT_OPEN;
    }
    if (space == NS_SPACE_TENSOR) {
        ns_tensor tensor;
        NS_TRY(ns_get_tensor(session, (int32_t)request->args[1], &tensor));
        start = tensor.data;
        bytes = tensor.bytes;
    } else if (space == NS_SPACE_STATE) {
        start = ns_starting_state(session);
        bytes = session->header->state_bytes;
    }
    if (space > NS_SPACE_IMAGE || !ns_fits(offset, length, bytes)) {
        return NS_ERR_ARGUMENT;
    }
    ns_agent_reply(agent, NS_RECORD_DATA, NULL, 0, (const uint8_t *)start + offset, length);
    return NS_OK;
}

static ns_status write_bytes(ns_agent *agent, const ns_request *request) {
    ns_session *session = &agent->session;
    const uint32_t space = request->args[0], offset = request->args[2];
    if (space == NS_SPACE_TENSOR) {
        return ns_write(session, (int32_t)request->args[1], offset, request->payload,
                        request->payload_bytes);
    }
    if (space != NS_SPACE_STATE ||
        !ns_fits(offset, request->payload_bytes, session->header->state_bytes)) {
        return NS_ERR_ARGUMENT;
    }
    memcpy(ns_starting_state(session) + offset, request->payload, request->payload_bytes);
    ns_rewind(session);
    return NS_OK;
}

static ns_status begin_pass(ns_agent *agent, const ns_request *request) {
    if (request->args[0] == NS_PASS_RESET_STATE) {
        return ns_reset_state(&agent->session);
    }
    return ns_begin_pass(&agent->session);
}

static ns_status rewind_pass(ns_agent *agent, const ns_request *request) {
    ns_rewind(&agent->session);
    agent->session.complete |= request->args[0] != 0;
    return NS_OK;
}

static ns_status replace(ns_agent *agent, const ns_request *request) {
    return ns_replace(&agent->session, (int32_t)request->args[0]);
}

static void reply_digest(ns_agent *agent, const ns_tensor *tensor) {
    const uint32_t words[] = {(uint32_t)tensor->id, ns_crc32(0, tensor->data, tensor->bytes)};
    ns_agent_reply(agent, NS_RECORD_DIGEST, words, 2, NULL, 0);
}

typedef struct {
    ns_agent *agent;
    int32_t from;
    uint32_t flags;
} reporter;

static ns_status report_node(void *context, ns_session *session, int32_t node) {
    const reporter *report = context;
    if (node < report->from) {
        return NS_OK;
    }
    for (uint32_t i = 0; i < ns_node_output_count(session, node); i++) {
        ns_tensor tensor;
        NS_TRY(ns_get_node_output(session, node, i, &tensor));
        if (report->flags & NS_EXECUTE_DIGESTS) {
            reply_digest(report->agent, &tensor);
        }
        if (report->flags & NS_EXECUTE_TENSORS) {
            const uint32_t id = (uint32_t)tensor.id;
            ns_agent_reply(report->agent, NS_RECORD_TENSOR, &id, 1, tensor.data, tensor.bytes);
        }
    }
    const uint32_t words[] = {(uint32_t)node, (uint32_t)session->node_ticks,
                              (uint32_t)(session->node_ticks >> 32)};
    ns_agent_reply(report->agent, NS_RECORD_NODE, words, session->counter ? 3 : 1, NULL, 0);
    return NS_OK;
}

static ns_status execute(ns_agent *agent, const ns_request *request) {
    ns_session *session = &agent->session;
    const int32_t node = (int32_t)request->args[0];
    reporter report = {agent, (int32_t)request->args[1], request->args[2]};
    const bool was_complete = session->complete;

    if (report.flags & NS_EXECUTE_TICKS) {
        if (request->args[3] >= session->config.counter_count) {
            return NS_ERR_UNSUPPORTED;
        }
        session->counter = &session->config.counters[request->args[3]];
    }
    const ns_status status = ns_execute(session, node, report_node, &report);
    if (report.flags & NS_EXECUTE_UNCOUNTED) {
        session->complete = was_complete;
    }
    return status;
}

static ns_status time_begin(ns_agent *agent, const ns_request *request) {
    agent->timer = (ns_timer){.node = (int32_t)request->args[0],
                              .number = request->args[1],
                              .min_repeat_ms = request->args[2],
                              .counter = request->args[3]};
    return NS_OK;
}

static ns_status time_repeats(ns_agent *agent, const ns_request *request) {
    for (uint32_t repeat = 0; repeat < request->args[0]; repeat++) {
        uint64_t ticks;
        NS_TRY(ns_time(&agent->session, &agent->timer, &ticks));
        const uint32_t words[] = {agent->timer.number, (uint32_t)ticks, (uint32_t)(ticks >> 32)};
        ns_agent_reply(agent, NS_RECORD_SAMPLE, words, 3, NULL, 0);
    }
    return NS_OK;
}

static ns_status digest_constants(ns_agent *agent, const ns_request *request) {
    const ns_session *session = &agent->session;
    (void)request;
    for (int32_t id = 0; (uint32_t)id < session->header->tensors.count; id++) {
        if (ns_tensor_at(session->header, id)->role == NS_ROLE_CONSTANT) {
            const ns_tensor tensor = ns_view(session, id);
            reply_digest(agent, &tensor);
        }
    }
    return NS_OK;
}

const ns_command ns_core_commands[] = {
    {NS_COMMAND_HELLO, 0, false, hello},
    {NS_COMMAND_DESCRIBE, 0, false, describe},
    {NS_COMMAND_UPLOAD, 1, false, upload},
    {NS_COMMAND_OPEN, 0, false, open_image},
    {NS_COMMAND_READ, 4, false, read_bytes},
    {NS_COMMAND_WRITE, 3, true, write_bytes},
    {NS_COMMAND_BEGIN_PASS, 1, true, begin_pass},
    {NS_COMMAND_REWIND, 1, true, rewind_pass},
    {NS_COMMAND_REPLACE, 1, true, replace},
    {NS_COMMAND_EXECUTE, 4, true, execute},
    {NS_COMMAND_TIME_BEGIN, 4, true, time_begin},
    {NS_COMMAND_TIME, 1, true, time_repeats},
    {NS_COMMAND_DIGEST_CONSTANTS, 0, true, digest_constants},
};

const uint32_t ns_core_command_count = sizeof ns_core_commands / sizeof *ns_core_commands;
