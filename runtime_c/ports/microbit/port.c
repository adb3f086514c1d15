/* The BBC micro:bit's nRF51822, a Cortex-M0, as QEMU emulates it. */
#include "../shared/cortex_m.h"

#define UART(offset) REGISTER(0x40002000 + (offset))
#define UART_START_RX UART(0x000)
#define UART_START_TX UART(0x008)
#define UART_RX_READY UART(0x108)
#define UART_TX_READY UART(0x11C)
#define UART_INTERRUPTS UART(0x304)
#define UART_ENABLE UART(0x500)
#define UART_RX_DATA UART(0x518)
#define UART_TX_DATA UART(0x51C)
#define TIMER(index, offset) REGISTER(0x40008000 + (index) * 0x1000 + (offset))
#define TIMER_START(index) TIMER(index, 0x000)
#define TIMER_CAPTURE(index) TIMER(index, 0x040)
#define TIMER_WIDTH(index) TIMER(index, 0x508)
#define TIMER_PRESCALER(index) TIMER(index, 0x510)
#define TIMER_CAPTURED(index) TIMER(index, 0x540)

enum { UART_IRQ = 2, UART_ON = 4, UART_ON_RX_READY = 1 << 2 };
enum { FAST = 0, SLOW = 1, SLOW_PRESCALER = 9, WIDTH_32_BITS = 3 };

void board_start(void) {
    UART_ENABLE = UART_ON;
    UART_START_RX = UART_START_TX = 1;
    UART_INTERRUPTS = UART_ON_RX_READY;
    enable_interrupt(UART_IRQ);
    TIMER_WIDTH(FAST) = TIMER_WIDTH(SLOW) = WIDTH_32_BITS;
    TIMER_PRESCALER(FAST) = 0;
    TIMER_PRESCALER(SLOW) = SLOW_PRESCALER;
    TIMER_START(FAST) = TIMER_START(SLOW) = 1;
}

int board_read(void *context) {
    (void)context;
    if (!UART_RX_READY) {
        return -1;
    }
    UART_RX_READY = 0;
    return (int)(UART_RX_DATA & 0xFF);
}

void board_write(void *context, const uint8_t *data, size_t bytes) {
    (void)context;
    while (bytes--) {
        UART_TX_READY = 0;
        UART_TX_DATA = *data++;
        while (!UART_TX_READY) {
        }
    }
}

void board_wait(void *context) {
    (void)context;
    clear_interrupt(UART_IRQ);
    if (!UART_RX_READY) {
        __asm volatile("wfi");
    }
}

/* An instruction lasts 256/125 ticks at 16 MHz, so rounding each interval gives the exact count. */
uint64_t board_instructions(void) {
    static uint32_t last_fast, last_slow;
    static uint64_t total;
    TIMER_CAPTURE(FAST) = TIMER_CAPTURE(SLOW) = 1;
    const uint32_t fast = TIMER_CAPTURED(FAST), slow = TIMER_CAPTURED(SLOW);
    const uint64_t roughly = (uint64_t)(slow - last_slow) << SLOW_PRESCALER;
    const uint64_t ticks = with_wraps(fast - last_fast, roughly);
    last_fast = fast;
    last_slow = slow;
    /* In two parts, because a 64-bit product is a library call that branches. */
    const uint32_t high = (uint32_t)(ticks >> 24), low = (uint32_t)ticks & 0xFFFFFF;
    return total += ((uint64_t)(high * 125) << 16) + (low * 125 + 128) / 256;
}
