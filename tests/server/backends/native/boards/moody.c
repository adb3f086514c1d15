/* An ADD of a scalar that misbehaves as the first element of its input asks. */
#include <assert.h>
#include <stdio.h>

#include "nodestep/user_kernel.h"

enum { WILD_STORE = 101, HANG, RECURSE, PRINT, SLOW, ASSERT };

static int recurse(volatile int *depth) {
    volatile int frame[32] = {*depth + 1};
    return frame[0] > 0 ? recurse(frame) + frame[1] : 0;
}

static ns_status moody(const ns_call *call) {
    const ns_tensor input = ns_input(call, 0);
    const float *x = input.data;
    const float *addend = ns_input(call, 1).data;
    float *y = ns_output(call, 0).data;
    volatile int counter = 0;
    switch ((int)x[0]) {
    case WILD_STORE:
        *(volatile uint32_t *)(uintptr_t)0x2F000000 = 1; /* The line that tests look for. */
        break;
    case HANG:
        while (counter == 0) {
        }
        break;
    case RECURSE:
        recurse(&counter);
        break;
    case PRINT:
        printf("moody sees %d\n", (int)x[1]);
        printf("\033]0;title\033[2J<b>=1+1</b>\n");
        break;
    case ASSERT:
        assert(x[1] != 0);
        break;
    case SLOW:
        while (counter < (int)x[1]) {
            counter++;
        }
        break;
    default:
        break;
    }
    for (uint32_t i = 0; i < input.count; i++) {
        y[i] = x[i] + *addend;
    }
    return NS_OK;
}
NS_USER_KERNEL(moody, .node = 2);
