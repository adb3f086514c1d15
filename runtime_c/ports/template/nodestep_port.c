#include "nodestep_port.h"

#include "nodestep/firmware.h"
#include "nodestep/link.h"

/* Lower it, as far as 64, if your UART's buffer or your debug probe loses longer writes. */
#ifndef NODESTEP_FRAME_BYTES
#define NODESTEP_FRAME_BYTES NS_LINK_DEFAULT_FRAME_BYTES
#endif

/* The size of the ring that board_read takes from, if an interrupt or DMA fills one. */
#ifndef NODESTEP_RECEIVE_BYTES
#define NODESTEP_RECEIVE_BYTES 0
#endif

/* Registers of a Cortex-M. */
#define REGISTER(address) (*(volatile uint32_t *)(address))
#define CCR REGISTER(0xE000ED14)
enum { UNALIGNED_TRAP = 1 << 3 };

static uint8_t buffer[NS_LINK_BUFFER_BYTES(NODESTEP_FRAME_BYTES)];
static ns_link host_link;

/* For the fault hook. The inverted copy shows whether our variables have been overwritten. */
static volatile uintptr_t stack_bottom, stack_bottom_inverted;
static bool is_in_fault;

static int read_byte(void *context) {
    (void)context;
    /* The fault hook's stack is too small for a request, so that has to wait for the reset. */
    return is_in_fault && !ns_link_has_fault(&host_link) ? -1 : board_read();
}

static void write_bytes(void *context, const uint8_t *data, size_t bytes) {
    (void)context;
    board_write(data, bytes);
}

static uint64_t read_clock(void) {
    return board_ticks();
}

/* A cycle counter is NS_COUNTER_CYCLES. Further counters may follow this one. */
static ns_counter counters[] = {{"timer", read_clock, 0, 32, NS_COUNTER_TIME}};

/* Unless it is given -mno-unaligned-access, the compiler makes unaligned accesses of its own. If
 * the application traps those, the trap is lifted while the agent runs. That takes privilege. */
#if defined(__ARM_FEATURE_UNALIGNED) && __ARM_ARCH_PROFILE == 'M'
static bool lift_unaligned_trap(void) {
    uint32_t control;
    __asm volatile("mrs %0, control" : "=r"(control));
    const bool is_privileged = !(control & 1);
    const bool was_set = is_privileged && (CCR & UNALIGNED_TRAP);
    if (was_set) {
        CCR &= ~(uint32_t)UNALIGNED_TRAP;
        __asm volatile("dsb\nisb" ::: "memory");
    }
    return was_set;
}
#else
static bool lift_unaligned_trap(void) {
    return false;
}
#endif

static void restore_unaligned_trap(bool was_set) {
    if (was_set) {
        CCR |= UNALIGNED_TRAP;
    }
}

void nodestep_start(uint32_t ticks_per_second, void *stack, size_t stack_bytes) {
    const bool was_trapping = lift_unaligned_trap();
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
                                   .pack = ns_link_pack,
                                   .receive_bytes = NODESTEP_RECEIVE_BYTES});
    stack_bottom = (uintptr_t)stack;
    stack_bottom_inverted = ~(uintptr_t)stack;
    restore_unaligned_trap(was_trapping);
}

void nodestep_poll(void) {
    const bool was_trapping = lift_unaligned_trap();
    ns_link_poll(&host_link);
    restore_unaligned_trap(was_trapping);
}

/* For every Cortex-M. It reports the fault, gives the host a second to hear of it, and resets. */
#ifdef NODESTEP_FAULT_HOOK

#define AIRCR REGISTER(0xE000ED0C)
#define CFSR REGISTER(0xE000ED28)
#define MMFAR REGISTER(0xE000ED34)
#define BFAR REGISTER(0xE000ED38)

enum { MMFAR_VALID = 1 << 7, IMPRECISE = 1 << 10, BFAR_VALID = 1 << 15, UNALIGNED = 1 << 24 };
enum { STACKING_FAILED = 1 << 4 | 1 << 12, STACK_LIMIT_PASSED = 1 << 20 };
enum { FRAME_LR = 5, FRAME_PC = 6, SRAM_START = 0x20000000, RESET = 0x05FA0004 };
enum { FAULT_STACK_WORDS = 128, MAX_POLLS = 1 << 20 };

void HardFault_Handler(void);
void nodestep_on_fault(const uint32_t *frame);

/* The stack that was in use may be what failed. */
static uint32_t fault_stack[FAULT_STACK_WORDS] __attribute__((aligned(8)));
__attribute__((used)) uint32_t *const nodestep_fault_stack_top = fault_stack + FAULT_STACK_WORDS;

#if __ARM_ARCH_ISA_THUMB >= 2
static bool has_overflowed(uintptr_t frame) {
    (void)frame;
    return CFSR & (STACKING_FAILED | STACK_LIMIT_PASSED);
}

static ns_cpu_fault read_fault_status(void) {
    const uint32_t status = CFSR;
    return (ns_cpu_fault){.cause = status & 0xFF        ? "memory protection fault"
                                   : status & IMPRECISE ? "bus fault before the PC"
                                   : status & 0xFF00    ? "bus fault"
                                   : status & UNALIGNED ? "unaligned access"
                                   : status != 0        ? "usage fault"
                                                        : "hard fault",
                          .address = status & MMFAR_VALID ? MMFAR : BFAR,
                          .has_address = status & (MMFAR_VALID | BFAR_VALID)};
}
#else
/* The Cortex-M0, M0+ and M23 do not record why they faulted. */
static bool has_overflowed(uintptr_t frame) {
    return frame < SRAM_START && stack_bottom >= SRAM_START;
}

static ns_cpu_fault read_fault_status(void) {
    return (ns_cpu_fault){.cause = "hard fault"};
}
#endif

/* A stack that overflows runs through whatever lies below it. */
static bool is_link_intact(uintptr_t frame) {
    const uintptr_t link = (uintptr_t)&host_link;
    return stack_bottom == ~stack_bottom_inverted &&
           !(has_overflowed(frame) && frame < link + sizeof host_link && link < stack_bottom);
}

static void report(const uint32_t *frame) {
    ns_cpu_fault fault = read_fault_status();
    if (has_overflowed((uintptr_t)frame)) {
        fault.cause = "stack overflow";
    } else {
        fault.pc = frame[FRAME_PC];
        fault.return_address = frame[FRAME_LR];
    }
    is_in_fault = true;
    ns_link_report_fault(&host_link, &fault);

    /* No interrupt runs now, so board_read may get nothing and board_ticks may stand still. */
    const uint32_t start = board_ticks();
    for (uint32_t polls = 0; polls < MAX_POLLS && board_ticks() - start < counters[0].hz; polls++) {
#ifdef NODESTEP_UART_HANDLER
        extern void NODESTEP_UART_HANDLER(void);
        NODESTEP_UART_HANDLER();
#endif
        ns_link_poll(&host_link);
        if (!ns_link_has_fault(&host_link)) {
            break;
        }
    }
}

__attribute__((used)) void nodestep_on_fault(const uint32_t *frame) {
#if __ARM_ARCH_ISA_THUMB >= 2
    CCR &= ~(uint32_t)UNALIGNED_TRAP; /* A second fault would lock the CPU up. */
#endif
    if (is_link_intact((uintptr_t)frame)) {
        report(frame);
    }
    __asm volatile("dsb" ::: "memory");
    AIRCR = RESET;
    for (;;) {
    }
}

/* Finds the registers that the CPU saved, on whichever stack was in use, and leaves that stack. */
__attribute__((naked)) void HardFault_Handler(void) {
    __asm volatile(".syntax unified\n"
                   "mrs r0, msp\n"
                   "mov r1, lr\n"
                   "lsls r1, r1, #29\n"
                   "bpl 1f\n"
                   "mrs r0, psp\n"
                   "1:\n"
#if __ARM_ARCH >= 8
                   "movs r1, #0\n"
                   "msr msplim, r1\n"
#endif
                   "ldr r1, =nodestep_fault_stack_top\n"
                   "ldr r1, [r1]\n"
                   "mov sp, r1\n"
                   "bl nodestep_on_fault\n"
                   ".ltorg\n");
}

#endif
