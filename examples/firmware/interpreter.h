/* A small interpreter that lays out its structures as TFLite Micro does, so that a debugger sees
 * no difference. */
#ifndef INTERPRETER_H
#define INTERPRETER_H

#include <stdbool.h>

#include "model.h"

typedef struct graph graph;

typedef struct {
    void *data;
    const vector *dims; /* In the model. */
    int32_t type;
} tensor;

typedef struct {
    const vector *inputs, *outputs; /* In the model. */
    const vector *intermediates;
    void *user_data;
    const table *options;
    const void *custom_options;
    int32_t custom_options_bytes;
} node;

typedef struct {
    graph *owner;
} context;

typedef struct {
    void (*init)(void), (*release)(void), (*prepare)(void);
    int (*invoke)(context *, node *); /* Returns 0 on success. */
    void (*reset)(void);
    int32_t builtin_code;
    const char *custom_name;
} registration;

typedef struct {
    node node;
    const registration *registration;
} node_and_registration;

typedef struct {
    node_and_registration *nodes;
    tensor *tensors;
} allocations;

struct graph {
    const void *methods;
    context *context;
    const table *model;
    void *allocator;
    allocations *allocations;
    int32_t subgraph_index;
    uint32_t operator_index;
};

/* Tensors take the arena's start, and share it; the structures take its end. Returns 0 if they fit
 * and every operator has a kernel. */
int allocate_tensors(graph *self, const uint8_t *file, uint8_t *arena, size_t arena_bytes);

/* Runs every node. It has the name that TFLite Micro's has. */
int InvokeSubgraph(graph *self, int subgraph_index);

/* NULL for an operator that has no kernel. */
const registration *find_kernel(int builtin_code);

/* Without `scale_per_channel`, the first channel's scale is used for all of them. */
int convolve(context *where, node *self, bool depthwise, bool scale_per_channel);

static inline const table *main_subgraph(const graph *self) {
    return table_at(self->model, MODEL_SUBGRAPHS, 0);
}

static inline int element_count(const tensor *values) {
    int count = 1;
    for (int axis = 0; axis < values->dims->size; axis++) {
        count *= values->dims->data[axis];
    }
    return count;
}

#endif
