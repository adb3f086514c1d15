#include "mps.h"

#include "cortex_m.h"

#define UART_DATA REGISTER(mps.uart)
#define UART_STATE REGISTER(mps.uart + 0x04)
#define UART_CONTROL REGISTER(mps.uart + 0x08)
#define UART_INTERRUPT_CLEAR REGISTER(mps.uart + 0x0C)
#define UART_DIVIDER REGISTER(mps.uart + 0x10)
#define COUNTER_100_HZ REGISTER(mps.fpga_io + 0x14)
#define COUNTER REGISTER(mps.fpga_io + 0x18)

enum { UART_TX_FULL = 1, UART_RX_FULL = 2 };

static uint32_t ticks_per_slow_tick;

void board_start(void) {
    UART_DIVIDER = 16;
    UART_CONTROL = 0xB; /* Send, receive, and interrupt on receiving. */
    (void)UART_DATA;    /* QEMU passes on nothing until this has been read once. */
    enable_interrupt(mps.uart_receive_irq);
    ticks_per_slow_tick = 10000000 / mps.nanoseconds_per_tick;
}

int board_read(void *context) {
    (void)context;
    return UART_STATE & UART_RX_FULL ? (int)(UART_DATA & 0xFF) : -1;
}

void board_write(void *context, const uint8_t *data, size_t bytes) {
    (void)context;
    while (bytes--) {
        while (UART_STATE & UART_TX_FULL) {
        }
        UART_DATA = *data++;
    }
}

void board_wait(void *context) {
    (void)context;
    UART_INTERRUPT_CLEAR = UART_RX_FULL;
    clear_interrupt(mps.uart_receive_irq);
    if (!(UART_STATE & UART_RX_FULL)) {
        __asm volatile("wfi");
    }
}

/* An instruction lasts more than two ticks, so rounding each interval gives the exact count. */
uint64_t board_instructions(void) {
    static uint32_t last_fast, last_slow;
    static uint64_t total;
    const uint32_t fast = COUNTER, slow = COUNTER_100_HZ;
    const uint64_t roughly = (uint64_t)(slow - last_slow) * ticks_per_slow_tick;
    const uint64_t nanoseconds = with_wraps(fast - last_fast, roughly) * mps.nanoseconds_per_tick;
    last_fast = fast;
    last_slow = slow;
    return total += (nanoseconds + NANOSECONDS_PER_INSTRUCTION / 2) / NANOSECONDS_PER_INSTRUCTION;
}
