/* Each macro is the index of a node, or -1. */
#include "bugs.h"

#include "board.h"

#ifdef __arm__
#define UNMAPPED 0x60000000u
#else
#define UNMAPPED 0x00F00000u
#endif

static registration spoiled[4];

static tensor *run_rightly(context *where, node *self) {
    find_kernel(((node_and_registration *)self)->registration->builtin_code)->invoke(where, self);
    return &where->owner->allocations->tensors[self->outputs->data[0]];
}

/* As a vectorised kernel might, it gets the last channel wrong. */
static int vendor_eval(context *where, node *self) {
    const tensor *output = run_rightly(where, self);
    const int channels = output->dims->data[output->dims->size - 1];
    int8_t *values = output->data;
    for (int i = channels - 1; i < element_count(output); i += channels) {
        values[i] = (int8_t)(values[i] ^ 0x40);
    }
    return 0;
}

static int straying_eval(context *where, node *self) {
    run_rightly(where, self);
    *(uint8_t *)where->owner->allocations->tensors[self->inputs->data[0]].data ^= 0x40;
    return 0;
}

/* The board has nothing at this address. */
static int faulting_eval(context *where, node *self) {
    run_rightly(where, self);
    return *(volatile int *)UNMAPPED;
}

static int resetting_eval(context *where, node *self) {
    run_rightly(where, self);
    board_reset();
    return 0;
}

void plant_bugs(graph *self) {
    const int nodes[] = {WRONG_KERNEL, STRAY_WRITE, FAULT, RESET};
    int (*const kernels[])(context *, node *) = {vendor_eval, straying_eval, faulting_eval,
                                                 resetting_eval};
    for (int i = 0; i < 4; i++) {
        if (nodes[i] >= 0) {
            node_and_registration *victim = &self->allocations->nodes[nodes[i]];
            spoiled[i] = *victim->registration;
            spoiled[i].invoke = kernels[i];
            victim->registration = &spoiled[i];
        }
    }
}
