/* The main loop of every emulated board. */
#include <stdlib.h>
#include <string.h>

#include "board.h"
#include "nodestep/firmware.h"

#ifndef NS_FRAME_BYTES
#define NS_FRAME_BYTES NS_LINK_DEFAULT_FRAME_BYTES
#endif

static uint8_t buffer[NS_LINK_BUFFER_BYTES(NS_FRAME_BYTES)];
static ns_link link;

/* Where a failed assert ends. As a fault, it is reported with its node. */
void abort(void) {
    __builtin_trap();
}

__attribute__((noreturn)) static void serve(void) {
    for (;;) {
        ns_link_poll(&link);
        board_wait(NULL);
    }
}

/* Not inlined, so that its variables are off the stack while requests run. */
__attribute__((noinline)) static void start_link(uint32_t instructions_per_second) {
    static ns_counter clock = {"instructions", board_instructions, 0, 64, NS_COUNTER_INSTRUCTIONS};
    clock.hz = instructions_per_second;

    ns_agent_config agent = ns_firmware_agent_config();
    agent.counters = &clock;
    agent.counter_count = 1;
    agent.stack = stack_start;
    agent.stack_bytes = (size_t)(stack_end - stack_start);
    ns_link_init(&link, &agent,
                 &(ns_link_config){.read = board_read,
                                   .write = board_write,
                                   .buffer = buffer,
                                   .frame_bytes = NS_FRAME_BYTES,
                                   .wait = board_wait,
                                   .pack = ns_link_pack});
}

void serve_after_reset(uint32_t instructions_per_second) {
    memcpy(data_start, data_source, (size_t)(data_end - data_start));
    memset(data_end, 0, (size_t)(bss_end - data_end));
    board_start();
    start_link(instructions_per_second);
    serve();
}

void serve_after_fault(const ns_cpu_fault *fault) {
    ns_link_report_fault(&link, fault);
    serve();
}
