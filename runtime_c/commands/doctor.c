/* The commands of nodestep/commands_doctor.h. */
#include "nodestep/agent.h"
#include "nodestep/commands_doctor.h"
#include "stack.h"

enum { OWN_FRAME_BYTES = 256 };

static void reply(ns_agent *agent, int kind, const uint32_t *words, uint32_t count) {
    ns_agent_reply(agent, (ns_record_kind)kind, words, count, NULL, 0);
}

static ns_status ping(ns_agent *agent, const ns_request *request) {
    (void)request;
    if (agent->config.counter_count != 0) {
        const uint64_t ticks = agent->config.counters[0].read();
        reply(agent, NS_RECORD_CLOCK, (const uint32_t[]){(uint32_t)ticks, (uint32_t)(ticks >> 32)},
              2);
    }
    return NS_OK;
}

/* The pattern does not repeat at a power of two, so it exposes aliased memory. */
static uint8_t noise_at(uint32_t offset) {
    const uint32_t mixed = offset * 0x9E3779B1u;
    return (uint8_t)((mixed ^ mixed >> 15) * 0x85EBCA6Bu >> 24);
}

static uint32_t first_failure(volatile uint8_t *memory, uint32_t bytes, uint8_t flip) {
    uint32_t offset;
    for (offset = 0; offset < bytes; offset++) {
        memory[offset] = noise_at(offset) ^ flip;
    }
    for (offset = 0; offset < bytes && (memory[offset] ^ flip) == noise_at(offset); offset++) {
    }
    return offset;
}

static ns_status test_memory(ns_agent *agent, const ns_request *request) {
    const uint32_t bytes = (uint32_t)agent->config.memory_bytes;
    (void)request;
    const ns_status status = ns_agent_take_arena(agent);
    if (status != NS_OK) {
        return status;
    }
    agent->session.header = NULL;
    agent->uploaded_bytes = 0;
    uint32_t failure = first_failure(agent->config.memory, bytes, 0xFF);
    if (failure == bytes) {
        failure = first_failure(agent->config.memory, bytes, 0);
    }
    reply(agent, NS_RECORD_MEMORY, &failure, 1);
    return NS_OK;
}

static ns_status read_memory(ns_agent *agent, const ns_request *request) {
    if (request->args[0] > agent->config.memory_bytes) {
        return NS_ERR_ARGUMENT;
    }
    ns_agent_reply(agent, NS_RECORD_DATA, NULL, 0, agent->config.memory, request->args[0]);
    return NS_OK;
}

static ns_status headroom(ns_agent *agent, const ns_request *request) {
    uint32_t words[] = {(uint32_t)agent->config.stack_bytes, 0, 0};
    if (!agent->config.stack) {
        return NS_OK;
    }
    /* Stacks grow down, so all that lies well below our own variables is free. */
    volatile uint8_t *bottom = ns_stack_limit(agent, words);
    const uintptr_t below = bottom ? (uintptr_t)words - (uintptr_t)bottom : 0;
    words[2] = bottom != NULL;
    for (uint32_t i = 0; request->args[0] && i + OWN_FRAME_BYTES < below; i++) {
        bottom[i] = NS_STACK_PAINT;
    }
    while (words[1] < below && bottom[words[1]] == NS_STACK_PAINT) {
        words[1]++;
    }
    reply(agent, NS_RECORD_HEADROOM, words, 3);
    return NS_OK;
}

const ns_command ns_command_ping = {NS_COMMAND_PING, 0, false, ping};
const ns_command ns_command_test_memory = {NS_COMMAND_TEST_MEMORY, 0, false, test_memory};
const ns_command ns_command_read_memory = {NS_COMMAND_READ_MEMORY, 1, false, read_memory};
const ns_command ns_command_headroom = {NS_COMMAND_HEADROOM, 1, false, headroom};
