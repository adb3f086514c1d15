/* The porting template as an RTOS would run it: on a task's stack with a canary, with a UART that
 * an interrupt reads. It is linked with an emulated board's port, for its UART and link.ld. */
#include <string.h>

#include "nodestep_port.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#if __ARM_ARCH == 6
#define UART_IRQ 2
#define UART_HAS_BYTE REGISTER(0x40002108)
#define UART_ACKNOWLEDGE() (UART_HAS_BYTE = 0)
#define UART_RECEIVED REGISTER(0x40002518)
#else
#define UART_IRQ 0
#define UART_HAS_BYTE (REGISTER(0x40004004) & 2)
#define UART_ACKNOWLEDGE() (REGISTER(0x4000400C) = 2)
#define UART_RECEIVED REGISTER(0x40004000)
#endif

enum { CANARY = 0x5C, CANARY_BYTES = 16, NEIGHBOUR_BYTES = 256 };

extern uint8_t stack_start[], stack_end[], data_start[], data_end[], data_source[], bss_end[];
void port_start(void);
void port_write(void *context, const uint8_t *data, size_t bytes);
void HardFault_Handler(void);

static volatile uint8_t ring[1024];
static volatile uint32_t received, taken;
static uint8_t interrupt_stack[256] __attribute__((aligned(8)));

void on_uart(void) {
    while (UART_HAS_BYTE) {
        UART_ACKNOWLEDGE();
        ring[received % sizeof ring] = (uint8_t)UART_RECEIVED;
        received++;
    }
}

int board_read(void) {
    return taken == received ? -1 : ring[taken++ % sizeof ring];
}

void board_write(const uint8_t *data, size_t bytes) {
    port_write(NULL, data, bytes);
}

/* Stands still in a fault, like a clock that counts interrupts. */
uint32_t board_ticks(void) {
    return received;
}

static void task(void) {
#ifdef STATES_ANOTHER_STACK
    /* It states RAM that lies well below the part of the stack in use, and then a neighbour's. */
    const size_t stated_bytes = NEIGHBOUR_BYTES, untouchable_bytes = 2 * NEIGHBOUR_BYTES;
#else
    const size_t stated_bytes = (size_t)(stack_end - stack_start), untouchable_bytes = CANARY_BYTES;
#endif
    memset(stack_start, CANARY, untouchable_bytes);
    nodestep_start(1000, stack_start, stated_bytes);
    for (;;) {
        nodestep_poll();
        for (size_t i = 0; i < untouchable_bytes; i++) {
            while (((volatile uint8_t *)stack_start)[i] != CANARY) {
            }
        }
        __asm volatile("cpsid i" ::: "memory");
        if (taken == received) {
            __asm volatile("wfi");
        }
        __asm volatile("cpsie i" ::: "memory");
    }
}

void on_reset(void) {
    memcpy(data_start, data_source, (size_t)(data_end - data_start));
    memset(data_end, 0, (size_t)(bss_end - data_end));
#if __ARM_ARCH == 7
    REGISTER(0xE000ED88) = 0xF << 20; /* Enables the FPU. */
    REGISTER(0xE000ED14) |= 1 << 3;   /* Traps unaligned accesses. */
    /* Forbids the 16 MiB below RAM, where QEMU would ignore writes and a real chip faults. */
    REGISTER(0xE000ED9C) = 0x1F000000;
    REGISTER(0xE000EDA0) = 23 << 1 | 1;
    REGISTER(0xE000ED94) = 5;
#endif
    port_start();
    __asm volatile("msr psp, %0\nmsr control, %1\nisb\nmsr msp, %2\nbx %3" ::"r"(stack_end), "r"(2),
                   "r"(interrupt_stack + sizeof interrupt_stack), "r"(task));
}

__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {
    on_reset, [2] = HardFault_Handler, [15 + UART_IRQ] = on_uart};
