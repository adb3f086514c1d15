/* What the emulated Cortex-M boards share. QEMU runs each with -icount shift=7. */
#ifndef NODESTEP_PORTS_CORTEX_M_H
#define NODESTEP_PORTS_CORTEX_M_H

#include "board.h"

enum { NANOSECONDS_PER_INSTRUCTION = 128 };

/* An interrupt that is enabled and pending ends a `wfi`, even though it is masked. */
static inline void enable_interrupt(uint32_t irq) {
    REGISTER(0xE000E100 + irq / 32 * 4) = 1u << irq % 32;
}

static inline void clear_interrupt(uint32_t irq) {
    REGISTER(0xE000E280 + irq / 32 * 4) = 1u << irq % 32;
}

/* The whole interval that a fast 32-bit counter measured, given a slow counter's estimate of it. */
static inline uint64_t with_wraps(uint32_t ticks, uint64_t roughly) {
    return roughly + (uint64_t)(int32_t)(ticks - (uint32_t)roughly);
}

#endif
