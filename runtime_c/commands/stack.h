/* Which part of the stack the commands that measure it may paint. */
#ifndef NODESTEP_COMMANDS_STACK_H
#define NODESTEP_COMMANDS_STACK_H

#include "nodestep/agent.h"

/* An RTOS keeps a canary or an MPU guard in a stack's lowest bytes, so they are never touched. The
 * paint is the one that FreeRTOS reads a task's high-water mark from. */
enum { NS_STACK_GUARD_BYTES = 32, NS_STACK_PAINT = 0xA5 };

/* The lowest address to paint. NULL unless `variable`, one of the caller's, lies in the stack that
 * the port states: what lies between another stack and that one is not ours. */
static inline uint8_t *ns_stack_limit(const ns_agent *agent, const void *variable) {
    uint8_t *stack = agent->config.stack;
    const uintptr_t height = (uintptr_t)variable - (uintptr_t)stack;
    const bool is_on_it = height > NS_STACK_GUARD_BYTES && height < agent->config.stack_bytes;
    return stack && is_on_it ? stack + NS_STACK_GUARD_BYTES : NULL;
}

#endif
