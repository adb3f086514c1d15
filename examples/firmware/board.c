/* Starts the emulated Cortex-M4 or RV32 board, and drives its UART and timer. */
#include "board.h"

#include <stdint.h>
#include <string.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))

/* From the board's link.ld. */
extern uint8_t data_start[], data_end[], data_source[], bss_end[];

int main(void);
void on_reset(void);

static void prepare_memory(void) {
    memcpy(data_start, data_source, (size_t)(data_end - data_start));
    memset(data_end, 0, (size_t)(bss_end - data_end));
}

/* Like most firmware's, it only stops. */
__attribute__((aligned(4))) static void fault_handler(void) {
    for (;;) {
        __asm volatile("wfi");
    }
}

#ifdef __arm__

#define UART_DATA REGISTER(0x40004000)
#define UART_STATE REGISTER(0x40004004)
#define UART_CONTROL REGISTER(0x40004008)
#define UART_DIVIDER REGISTER(0x40004010)
#define SYSTICK_CONTROL REGISTER(0xE000E010)
#define SYSTICK_RELOAD REGISTER(0xE000E014)
#define SYSTICK_VALUE REGISTER(0xE000E018)
#define AIRCR REGISTER(0xE000ED0C)
#define CPACR REGISTER(0xE000ED88)

void board_print(char character) {
    while (UART_STATE & 1) {
    }
    UART_DATA = (uint8_t)character;
}

static void tick_handler(void) {
    SYSTICK_CONTROL = 0;
}

void board_pause(void) {
    SYSTICK_RELOAD = 25000000 / 50;
    SYSTICK_VALUE = 0;
    __asm volatile("cpsid i");
    SYSTICK_CONTROL = 7;
    __asm volatile("wfi\ncpsie i");
}

void board_reset(void) {
    AIRCR = 0x05FA0004;
    fault_handler();
}

void on_reset(void) {
    CPACR = 0xF << 20;
    __asm volatile("dsb\nisb" ::: "memory");
    prepare_memory();
    UART_DIVIDER = 16;
    UART_CONTROL = 1;
    main();
    fault_handler();
}

/* link.ld puts the first stack pointer before these. */
__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {
    on_reset, fault_handler, fault_handler, [14] = tick_handler};

#else

#define UART(offset) (*(volatile uint8_t *)(0x10000000 + (offset)))
#define TIME (*(volatile uint64_t *)0x0200BFF8)
#define ALARM (*(volatile uint64_t *)0x02004000)
#define POWER REGISTER(0x100000)

void start(void);

void board_print(char character) {
    while (!(UART(5) & 1 << 5)) {
    }
    UART(0) = (uint8_t)character;
}

/* Interrupts stay masked. A pending one still ends the sleep. */
void board_pause(void) {
    ALARM = TIME + 10000000 / 50;
    __asm volatile("csrs mie, %0\nwfi\ncsrc mie, %0" ::"r"(1 << 7));
}

void board_reset(void) {
    POWER = 0x7777;
    fault_handler();
}

__attribute__((used)) void start(void) {
    prepare_memory();
    __asm volatile("csrw mtvec, %0" ::"r"(fault_handler));
    main();
    fault_handler();
}

__attribute__((naked, section(".reset"))) void on_reset(void) {
    __asm volatile("la sp, stack_end\n"
                   "la tp, thread_start\n"
                   "j start\n");
}

#endif
