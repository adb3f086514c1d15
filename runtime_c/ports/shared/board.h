/* Between an emulated board's port and what all of them share. For a board of your own, start from
 * ../template instead. */
#ifndef NODESTEP_PORTS_BOARD_H
#define NODESTEP_PORTS_BOARD_H

#include "nodestep/link.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))

/* From link.ld. */
extern uint8_t stack_start[], stack_end[], data_start[], data_end[], data_source[], bss_end[];

/* The board supplies these. Interrupts stay masked, so that none adds to a count. */
void board_start(void);
int board_read(void *context);
void board_write(void *context, const uint8_t *data, size_t bytes);
void board_wait(void *context);    /* Sleeps until a byte may have come. */
uint64_t board_instructions(void); /* Must not branch, so that every call counts the same. */

/* The CPU's start-up code and fault handler end in these, on an empty stack. */
__attribute__((noreturn)) void serve_after_reset(uint32_t instructions_per_second);
__attribute__((noreturn)) void serve_after_fault(const ns_cpu_fault *fault);

#endif
