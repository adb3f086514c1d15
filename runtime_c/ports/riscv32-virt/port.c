/* QEMU's RISC-V "virt" machine, RV32IMAC in machine mode, with -icount shift=0. */
#include <stdio.h>

#include "../shared/board.h"

#define UART(offset) (*(volatile uint8_t *)(0x10000000 + (offset)))
#define UART_DATA UART(0)
#define UART_INTERRUPTS UART(1)
#define UART_FIFO UART(2)
#define UART_STATUS UART(5)
#define PLIC(offset) REGISTER(0x0C000000 + (offset))
#define PLIC_UART_PRIORITY PLIC(4 * UART_IRQ)
#define PLIC_ENABLE PLIC(0x2000)
#define PLIC_CLAIM PLIC(0x200004)

#define READ_CSR(name, variable) __asm volatile("csrr %0, " #name : "=r"(variable))
#define WRITE_CSR(name, value) __asm volatile("csrw " #name ", %0" ::"r"(value))

enum { UART_IRQ = 10, UART_RX_READY = 1, UART_TX_EMPTY = 1 << 5, EXTERNAL_INTERRUPTS = 1 << 11 };
enum { PMP_LOCKED_RANGE = 0x88, PMP_READ_EXECUTE = 5 };

void on_reset(void);
void start(void);
void on_trap(uintptr_t return_address, uintptr_t stack_pointer);

void board_start(void) {
    UART_FIFO = 1;
    UART_INTERRUPTS = 1;
    PLIC_UART_PRIORITY = 1;
    PLIC_ENABLE = 1 << UART_IRQ;
    WRITE_CSR(mie, EXTERNAL_INTERRUPTS);
}

int board_read(void *context) {
    (void)context;
    return UART_STATUS & UART_RX_READY ? UART_DATA : -1;
}

void board_write(void *context, const uint8_t *data, size_t bytes) {
    (void)context;
    while (bytes--) {
        while (!(UART_STATUS & UART_TX_EMPTY)) {
        }
        UART_DATA = *data++;
    }
}

/* A pending interrupt ends the sleep, even though it is masked. */
void board_wait(void *context) {
    (void)context;
    PLIC_CLAIM = PLIC_CLAIM;
    if (!(UART_STATUS & UART_RX_READY)) {
        __asm volatile("wfi");
    }
}

/* Where printf ends, should a kernel use it. */
static int put(char character, FILE *file) {
    (void)file;
    board_write(NULL, (const uint8_t *)&character, 1);
    return 0;
}

static FILE console = FDEV_SETUP_STREAM(put, NULL, NULL, _FDEV_SETUP_WRITE);
FILE *const stdout = &console, *const stderr = &console;

/* Picks the upper half that belongs to the lower one without a branch, which would be counted. */
uint64_t board_instructions(void) {
    uint32_t before, low, after;
    READ_CSR(minstreth, before);
    READ_CSR(minstret, low);
    READ_CSR(minstreth, after);
    return (uint64_t)(after - (after - before) * (low >> 31)) << 32 | low;
}

/* Runs on the emptied stack. A trap changes no mode here, so there is nothing to return from. */
void on_trap(uintptr_t return_address, uintptr_t stack_pointer) {
    static const char *const causes[] = {
        "misaligned jump", "fetch access fault", "illegal instruction", "breakpoint",
        "misaligned load", "load access fault",  "misaligned store",    "store access fault"};
    uint32_t cause;
    ns_cpu_fault fault = {.return_address = return_address};
    READ_CSR(mcause, cause);
    READ_CSR(mepc, fault.pc);
    READ_CSR(mtval, fault.address);
    fault.cause = stack_pointer < (uintptr_t)stack_start ? "stack overflow"
                  : cause < 8                            ? causes[cause]
                                                         : "trap";
    fault.has_address = cause < 8 && cause != 2 && cause != 3;
    serve_after_fault(&fault);
}

__attribute__((naked, aligned(4))) static void trap_entry(void) {
    __asm volatile("mv a0, ra\n"
                   "mv a1, sp\n"
                   "la sp, stack_end\n"
                   "j on_trap\n");
}

void start(void) {
    WRITE_CSR(mtvec, trap_entry);
    /* All that lies below the stack is read-only, as flash would be. */
    WRITE_CSR(pmpaddr0, 0x80000000u >> 2);
    WRITE_CSR(pmpaddr1, (uintptr_t)stack_start >> 2);
    WRITE_CSR(pmpcfg0, (PMP_LOCKED_RANGE | PMP_READ_EXECUTE) << 8);
    serve_after_reset(1000000000);
}

/* The C library keeps errno in thread-local storage. */
__attribute__((naked, section(".reset"))) void on_reset(void) {
    __asm volatile("la sp, stack_end\n"
                   "la tp, thread_start\n"
                   "j start\n");
}
