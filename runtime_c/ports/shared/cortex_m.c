/* Start-up, memory protection and faults, from the Cortex-M0 to the Cortex-M55. */
#include "cortex_m.h"

#define CFSR REGISTER(0xE000ED28)
#define MMFAR REGISTER(0xE000ED34)
#define BFAR REGISTER(0xE000ED38)
#define CPACR REGISTER(0xE000ED88)
#define MPU_CONTROL REGISTER(0xE000ED94)
#define MPU_REGION REGISTER(0xE000ED98)
#define MPU_BASE REGISTER(0xE000ED9C)
#define MPU_ATTRIBUTES REGISTER(0xE000EDA0) /* From ARMv8-M on, it holds the region's end too. */
#define MPU_MEMORY_TYPES REGISTER(0xE000EDC0)
#define FPCCR REGISTER(0xE000EF34)

enum { MMFAR_VALID = 1 << 7, BFAR_VALID = 1 << 15 };
enum { FRAME_LR = 5, FRAME_PC = 6, FRAME_XPSR = 7, FRAME_WORDS = 8, XPSR_THUMB = 1 << 24 };

/* From cortex_m.ld. */
extern uint8_t flash_start[], flash_end[], ram_end[];

void on_reset(void);
uint32_t *on_fault(const uint32_t *frame);
int _write(int file, const char *text, int bytes);

static ns_cpu_fault fault;

/* Where printf ends, should a kernel use it. */
int _write(int file, const char *text, int bytes) {
    (void)file;
    board_write(NULL, (const uint8_t *)text, (size_t)bytes);
    return bytes;
}

static ns_cpu_fault read_fault_status(void) {
#if __ARM_ARCH >= 7
    const uint32_t status = CFSR;
    const ns_cpu_fault found = {.cause = status & 0xFF       ? "memory protection fault"
                                         : status & 0xFF00   ? "bus fault"
                                         : status & 1u << 16 ? "undefined instruction"
                                         : status & 1u << 24 ? "unaligned access"
                                         : status != 0       ? "usage fault"
                                                             : "hard fault",
                                .address = status & MMFAR_VALID ? MMFAR : BFAR,
                                .has_address = (status & (MMFAR_VALID | BFAR_VALID)) != 0};
    CFSR = status;
    return found;
#else
    return (ns_cpu_fault){.cause = "hard fault"}; /* ARMv6-M does not record why. */
#endif
}

static void resume_after_fault(void) {
    serve_after_fault(&fault);
}

/* Returns an exception frame, on the emptied stack, that leads to resume_after_fault. */
uint32_t *on_fault(const uint32_t *frame) {
    fault = read_fault_status();
    if ((uintptr_t)frame < (uintptr_t)stack_start) {
        fault.cause = "stack overflow";
    } else {
        fault.pc = frame[FRAME_PC];
        fault.return_address = frame[FRAME_LR];
    }
    uint32_t *resume = (uint32_t *)(uintptr_t)stack_end - FRAME_WORDS;
    resume[FRAME_PC] = (uint32_t)resume_after_fault & ~1u;
    resume[FRAME_XPSR] = XPSR_THUMB;
    return resume;
}

/* The stack may be what failed, so the handler runs on its top, which nothing returns to. */
__attribute__((naked)) static void fault_entry(void) {
    __asm volatile("mov r0, sp\n"
                   "ldr r1, =stack_end - 32\n"
                   "mov sp, r1\n"
                   "bl on_fault\n"
                   "mov sp, r0\n"
                   "ldr r0, =0xFFFFFFF9\n" /* Return to thread mode, with fresh FPU state. */
                   "bx r0\n"
                   ".ltorg\n");
}

/* Code is read-only, as flash would be. Null pointers and what lies below the stack fault. */
#if __ARM_ARCH >= 8
enum { NORMAL = 0 << 1, DEVICE = 1 << 1, READ_WRITE = 0, READ_ONLY = 2 << 1 };

static void allow(uint32_t region, uintptr_t start, uintptr_t end, uint32_t access, uint32_t type) {
    MPU_REGION = region;
    MPU_BASE = start | access;
    MPU_ATTRIBUTES = (end - 32) | type | 1;
}

static void protect_memory(void) {
    MPU_MEMORY_TYPES = 0x00FF;
    allow(0, (uintptr_t)flash_start, (uintptr_t)flash_end, READ_ONLY, NORMAL);
    allow(1, (uintptr_t)stack_start, (uintptr_t)ram_end, READ_WRITE, NORMAL);
    allow(2, 0x40000000, 0x60000000, READ_WRITE, DEVICE);
    MPU_CONTROL = 1;
}
#elif __ARM_ARCH == 7
static void protect(uint32_t region, uint32_t base, uint32_t size_log2, bool readable) {
    MPU_REGION = region;
    MPU_BASE = base;
    MPU_ATTRIBUTES = (readable ? 6u << 24 : 0) | (size_log2 - 1) << 1 | 1;
}

static void protect_memory(void) {
    protect(0, 0, 22, true);
    protect(1, 0, 10, false);
    protect(2, 0x1F000000, 24, false);
    MPU_CONTROL = 5; /* All other memory keeps its default rights. */
}
#else
static void protect_memory(void) {
    /* The Cortex-M0 has no MPU, so a read through a null pointer goes unnoticed. */
}
#endif

void on_reset(void) {
    __asm volatile("cpsid i");
#ifdef __ARM_FP
    CPACR = 0xF << 20; /* Switches on the FPU, and with it the Cortex-M55's vector unit. */
    FPCCR = 1u << 31;  /* No lazy saving: no handler returns to the code that it interrupted. */
#endif
    protect_memory();
    __asm volatile("dsb\nisb" ::: "memory");
    serve_after_reset(1000000000 / NANOSECONDS_PER_INSTRUCTION);
}

/* The first stack pointer comes before these. Every fault escalates to the hard fault. */
__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {
    on_reset, fault_entry, fault_entry};
