#include "interpreter.h"

#include <stdbool.h>

enum { SCHEMA_INT8 = 9, RUNTIME_INT32 = 2, RUNTIME_INT8 = 9, ALIGNMENT = 16 };

static size_t aligned(size_t bytes) {
    return (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static bool holds(const vector *indices, int index) {
    for (int i = 0; i < indices->size; i++) {
        if (indices->data[i] == index) {
            return true;
        }
    }
    return false;
}

/* Whether the tensor has its place, and the node `position` or a later one still needs it. */
static bool is_live(const graph *self, int index, int position) {
    const table *subgraph = main_subgraph(self);
    bool needed = holds(vector_field(subgraph, SUBGRAPH_OUTPUTS), index);
    for (int i = position; i < vector_field(subgraph, SUBGRAPH_OPERATORS)->size; i++) {
        const node *user = &self->allocations->nodes[i].node;
        needed = needed || holds(user->inputs, index) || holds(user->outputs, index);
    }
    return needed;
}

/* Gives each of the tensors the lowest free place. Returns false if one would pass `end`. */
static bool place(graph *self, const vector *indices, int position, uint8_t *arena, uint8_t *end) {
    tensor *tensors = self->allocations->tensors;
    const int count = vector_field(main_subgraph(self), SUBGRAPH_TENSORS)->size;
    for (int i = 0; i < indices->size; i++) {
        const size_t bytes = aligned((size_t)element_count(&tensors[indices->data[i]]));
        uint8_t *start = arena;
        for (int other = 0; other < count; other++) {
            uint8_t *taken = tensors[other].data;
            if (taken < arena || taken >= start + bytes) {
                continue;
            }
            uint8_t *after = taken + aligned((size_t)element_count(&tensors[other]));
            if (start < after && is_live(self, other, position)) {
                start = after;
                other = -1;
            }
        }
        if (start + bytes > end) {
            return false;
        }
        tensors[indices->data[i]].data = start;
    }
    return true;
}

int allocate_tensors(graph *self, const uint8_t *file, uint8_t *arena, size_t arena_bytes) {
    self->model = follow(file);
    const table *subgraph = main_subgraph(self);
    const int tensor_count = vector_field(subgraph, SUBGRAPH_TENSORS)->size;
    const int node_count = vector_field(subgraph, SUBGRAPH_OPERATORS)->size;
    allocations *all = (allocations *)(arena + arena_bytes) - 1;
    all->tensors = (tensor *)all - tensor_count;
    all->nodes = (node_and_registration *)all->tensors - node_count;
    self->allocations = all;

    for (int i = 0; i < tensor_count; i++) {
        const table *entry = table_at(subgraph, SUBGRAPH_TENSORS, i);
        const int buffer = int_field(entry, TENSOR_BUFFER, 0);
        const vector *bytes = vector_field(table_at(self->model, MODEL_BUFFERS, buffer), 0);
        all->tensors[i] = (tensor){
            bytes && bytes->size ? (void *)(uintptr_t)bytes->data : NULL,
            vector_field(entry, TENSOR_SHAPE),
            byte_field(entry, TENSOR_TYPE) == SCHEMA_INT8 ? RUNTIME_INT8 : RUNTIME_INT32,
        };
    }
    for (int i = 0; i < node_count; i++) {
        const table *entry = table_at(subgraph, SUBGRAPH_OPERATORS, i);
        const int code = int_field(entry, OPERATOR_CODE, 0);
        all->nodes[i] = (node_and_registration){
            {.inputs = vector_field(entry, OPERATOR_INPUTS),
             .outputs = vector_field(entry, OPERATOR_OUTPUTS),
             .options = follow(field(entry, OPERATOR_OPTIONS))},
            find_kernel(byte_field(table_at(self->model, MODEL_OPERATOR_CODES, code), 0)),
        };
    }

    uint8_t *end = (uint8_t *)all->nodes;
    bool fits = place(self, vector_field(subgraph, SUBGRAPH_INPUTS), 0, arena, end);
    for (int i = 0; i < node_count; i++) {
        const vector *outputs = all->nodes[i].node.outputs;
        fits = fits && all->nodes[i].registration &&
               all->tensors[outputs->data[0]].type == RUNTIME_INT8 &&
               place(self, outputs, i, arena, end);
    }
    return !fits;
}

int InvokeSubgraph(graph *self, int subgraph_index) {
    const uint32_t count = (uint32_t)vector_field(main_subgraph(self), SUBGRAPH_OPERATORS)->size;
    const uint32_t outer_index = self->operator_index;
    int status = 0;
    self->subgraph_index = subgraph_index;
    for (self->operator_index = 0; self->operator_index < count; self->operator_index++) {
        node_and_registration *next = &self->allocations->nodes[self->operator_index];
        status = next->registration->invoke(self->context, &next->node);
        if (status != 0) {
            break;
        }
    }
    self->operator_index = outer_index;
    return status;
}
