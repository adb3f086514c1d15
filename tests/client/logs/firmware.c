/* Firmware for the emulated M4 with the tap and no debug agent. It runs one input and stops. */
#include <string.h>

#include "nodestep/firmware.h"
#include "nodestep_tap.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))

/* The test finds this in the ELF and sets it: the node to print whole, or the input for -2. */
volatile int32_t printed_node = 0x7A7A7A7A;

extern uint8_t data_start[], data_end[], data_source[], bss_end[];
void on_reset(void);

static void print(const char *line) {
    for (; *line; line++) {
        while (REGISTER(0x40004004) & 1) {
        }
        REGISTER(0x40004000) = (uint8_t)*line;
    }
}

static ns_tap tap = {.print = print, .ticks_per_second = 25000000};
static uint32_t started;

static ns_status after_node(void *context, ns_session *session, int32_t node) {
    const uint32_t ticks = started - REGISTER(0x40000004);
    ns_tensor tensor;
    const ns_status status = ns_get_node_output(session, node, 0, &tensor);
    (void)context;
    ns_tap_output(&tap, (uint32_t)node, 0, tensor.data, tensor.bytes, ticks, node == printed_node);
    started = REGISTER(0x40000004);
    return status;
}

static __attribute__((noinline)) void infer(void) {
    static ns_session session;
    const ns_config config = ns_firmware_config();
    ns_tensor input;
    if (ns_open(&session, &config) == NS_OK && ns_lend_input(&session, 0, &input) == NS_OK) {
        for (uint32_t i = 0; i < input.bytes; i++) {
            ((uint8_t *)input.data)[i] = (uint8_t)(i * i / 7);
        }
        ns_tap_begin(&tap);
        ns_tap_input(&tap, 0, input.data, input.bytes, printed_node == -2);
        started = REGISTER(0x40000004);
        (void)ns_run(&session, after_node, NULL);
    }
}

void on_reset(void) {
    REGISTER(0xE000ED88) = 0xF << 20; /* The FPU. */
    memcpy(data_start, data_source, (size_t)(data_end - data_start));
    memset(data_end, 0, (size_t)(bss_end - data_end));
    REGISTER(0x40004010) = 16;
    REGISTER(0x40004008) = 1;
    REGISTER(0x40000008) = UINT32_MAX;
    REGISTER(0x40000000) = 1;
    print("booting\n");
    infer();
    print("done\n");
    for (;;) {
        __asm volatile("wfi");
    }
}

__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {on_reset};
