/* Each macro is the index of a node, or -1. */
#include "bugs.h"

#include "board.h"

#ifdef __arm__
#define UNMAPPED 0x60000000u
#else
#define UNMAPPED 0x00F00000u
#endif

enum { BUGS = 6, DEPTHWISE_CONV_2D = 4 };

static registration spoiled[BUGS];

static void run_rightly(context *where, node *self) {
    find_kernel(((node_and_registration *)self)->registration->builtin_code)->invoke(where, self);
}

/* A convolution that was written when all of a tensor's weights had one scale. */
static int vendor_eval(context *where, node *self) {
    const int builtin_code = ((node_and_registration *)self)->registration->builtin_code;
    return convolve(where, self, builtin_code == DEPTHWISE_CONV_2D, false);
}

static int straying_eval(context *where, node *self) {
    run_rightly(where, self);
    *(uint8_t *)where->owner->allocations->tensors[self->inputs->data[0]].data ^= 0x40;
    return 0;
}

static uint8_t *last_byte(const context *where, const node *producer) {
    const tensor *output = &where->owner->allocations->tensors[producer->outputs->data[0]];
    return (uint8_t *)output->data + element_count(output) - 1;
}

static int stopping_short_eval(context *where, node *self) {
    const uint8_t before = *last_byte(where, self);
    run_rightly(where, self);
    *last_byte(where, self) = before;
    return 0;
}

static int stale_reading_eval(context *where, node *self) {
    run_rightly(where, self);
    *last_byte(where, self) ^= *last_byte(where, &where->owner->allocations->nodes[0].node);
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
    const int nodes[] = {WRONG_KERNEL, STRAY_WRITE, UNWRITTEN_OUTPUT, STALE_READ, FAULT, RESET};
    int (*const kernels[])(context *, node *) = {vendor_eval,         straying_eval,
                                                 stopping_short_eval, stale_reading_eval,
                                                 faulting_eval,       resetting_eval};
    for (int i = 0; i < BUGS; i++) {
        if (nodes[i] >= 0) {
            node_and_registration *victim = &self->allocations->nodes[nodes[i]];
            spoiled[i] = *victim->registration;
            spoiled[i].invoke = kernels[i];
            victim->registration = &spoiled[i];
        }
    }
}
