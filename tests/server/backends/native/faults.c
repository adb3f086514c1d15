/* The custom operator FAULTY copies its first input. Its second picks what it does wrong. */
#include <stdio.h>
#include <string.h>

#include "nodestep/user_kernel.h"

enum {
    HEALTHY,
    SCRATCH_OVERRUN,
    STRAY_WRITE,
    UNWRITTEN_TAIL,
    UNINITIALIZED_SCRATCH,
    ACCUMULATES,
    WRITES_WEIGHT,
    KEEPS_COUNT,
    DEEP_STACK,
    WRITES_INPUT,
    WRITES_BOOKKEEPING,
    WRITES_UNUSED,
    READS_UNUSED,
    GIVES_UP,
    CRASHES,
    HANGS
};

static void use_stack(void) {
    volatile uint8_t buffer[3000];
    for (size_t i = 0; i < sizeof buffer; i++) {
        buffer[i] = 1;
    }
}

static ns_status faulty(const ns_call *call) {
    static void (*volatile deep)(void) = use_stack;
    static float count;
    const ns_tensor input = ns_input(call, 0), output = ns_output(call, 0);
    const int32_t *choice = ns_input(call, 1).data;
    float *x = input.data, *y = output.data, *scratch = call->scratch;
    /* The test passes an offset in the arena, as a distance from the output. */
    volatile uint8_t *chosen = (uint8_t *)output.data + choice[1];
    const float old_output = y[3], old_scratch = scratch[1];

    memcpy(scratch, x, input.bytes);
    memcpy(y, scratch, input.bytes - (choice[0] == UNWRITTEN_TAIL ? 8 : 0));
    switch (choice[0]) {
    case SCRATCH_OVERRUN:
        scratch[input.count] = 7.1f;
        break;
    case STRAY_WRITE:
    case WRITES_BOOKKEEPING:
    case WRITES_UNUSED:
        *chosen = 0x77;
        break;
    case READS_UNUSED:
        y[0] += *chosen;
        break;
    case UNINITIALIZED_SCRATCH:
        y[1] += old_scratch;
        break;
    case ACCUMULATES:
        y[3] += old_output;
        break;
    case WRITES_WEIGHT:
        *(float *)ns_input(call, 2).data += 1;
        break;
    case KEEPS_COUNT:
        y[0] += ++count;
        break;
    case DEEP_STACK:
        deep();
        break;
    case WRITES_INPUT:
        x[2] = -5;
        break;
    case GIVES_UP:
        return ns_fail(call, "not today");
    case CRASHES:
        __builtin_trap();
    case HANGS:
#if defined(__unix__) || defined(__APPLE__)
        puts("hanging");
#endif
        while (*(volatile const int32_t *)choice) {
        }
        break;
    }
    return NS_OK;
}

NS_USER_KERNEL(faulty, .op = "FAULTY", .scratch_bytes = "inputs[0].bytes");
