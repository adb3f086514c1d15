#include "nodestep_port.h"

#include "nodestep/firmware.h"
#include "nodestep/link.h"

/* Lower it, as far as 64, if your UART's buffer or your debug probe loses longer writes. */
#ifndef NODESTEP_FRAME_BYTES
#define NODESTEP_FRAME_BYTES NS_LINK_DEFAULT_FRAME_BYTES
#endif

static uint8_t buffer[NS_LINK_BUFFER_BYTES(NODESTEP_FRAME_BYTES)];
static ns_link host_link;

static int read_byte(void *context) {
    (void)context;
    return board_read();
}

static void write_bytes(void *context, const uint8_t *data, size_t bytes) {
    (void)context;
    board_write(data, bytes);
}

static uint64_t read_clock(void) {
    return board_ticks();
}

void nodestep_start(uint32_t ticks_per_second, void *stack, size_t stack_bytes) {
    /* A cycle counter is NS_COUNTER_CYCLES. Further counters may follow this one. */
    static ns_counter counters[] = {{"timer", read_clock, 0, 32, NS_COUNTER_TIME}};
    counters[0].hz = ticks_per_second;

    ns_agent_config agent = ns_firmware_agent_config();
    agent.counters = counters;
    agent.counter_count = sizeof counters / sizeof *counters;
    agent.stack = stack;
    agent.stack_bytes = stack_bytes;
    ns_link_init(&host_link, &agent,
                 &(ns_link_config){.read = read_byte,
                                   .write = write_bytes,
                                   .buffer = buffer,
                                   .frame_bytes = NODESTEP_FRAME_BYTES,
                                   /* After this, a silent host loses the arena. */
                                   .patience_ms = 10000,
                                   .pack = ns_link_pack});
}

void nodestep_poll(void) {
    ns_link_poll(&host_link);
}

/* For Cortex-M3 and later. It reports the fault, waits until the host has heard, and resets.
 * board_read and board_write must then work without interrupts. */
#ifdef NODESTEP_FAULT_HOOK

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define AIRCR REGISTER(0xE000ED0C)
#define CFSR REGISTER(0xE000ED28)
#define MMFAR REGISTER(0xE000ED34)
#define BFAR REGISTER(0xE000ED38)

enum { MMFAR_VALID = 1 << 7, IMPRECISE = 1 << 10, BFAR_VALID = 1 << 15, RESET = 0x05FA0004 };

void HardFault_Handler(void);
void nodestep_on_fault(const uint32_t *frame);

__attribute__((used)) void nodestep_on_fault(const uint32_t *frame) {
    const uint32_t status = CFSR;
    ns_link_report_fault(&host_link,
                         &(ns_cpu_fault){.cause = status & 0xFF        ? "memory protection fault"
                                                  : status & IMPRECISE ? "bus fault before the PC"
                                                  : status & 0xFF00    ? "bus fault"
                                                  : status != 0        ? "usage fault"
                                                                       : "hard fault",
                                         .pc = frame[6],
                                         .return_address = frame[5],
                                         .address = status & MMFAR_VALID ? MMFAR : BFAR,
                                         .has_address = status & (MMFAR_VALID | BFAR_VALID)});
    while (ns_link_has_fault(&host_link)) {
        ns_link_poll(&host_link);
    }
    AIRCR = RESET;
    for (;;) {
    }
}

/* Finds the registers that the CPU saved, on whichever stack was in use. */
__attribute__((naked)) void HardFault_Handler(void) {
    __asm volatile("tst lr, #4\n"
                   "ite eq\n"
                   "mrseq r0, msp\n"
                   "mrsne r0, psp\n"
                   "b nodestep_on_fault\n");
}

#endif
