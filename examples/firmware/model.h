/* Reads a .tflite file in place. The file is linked in, so it is trusted. */
#ifndef MODEL_H
#define MODEL_H

#include <stddef.h>
#include <stdint.h>

typedef struct table table;

typedef struct {
    int32_t size;
    int32_t data[];
} vector;

/* The fields' numbers in TFLite's schema. */
enum { MODEL_OPERATOR_CODES = 1, MODEL_SUBGRAPHS = 2, MODEL_BUFFERS = 4 };
enum { SUBGRAPH_TENSORS, SUBGRAPH_INPUTS, SUBGRAPH_OUTPUTS, SUBGRAPH_OPERATORS };
enum { TENSOR_SHAPE, TENSOR_TYPE, TENSOR_BUFFER, TENSOR_NAME, TENSOR_QUANTIZATION };
enum { OPERATOR_CODE, OPERATOR_INPUTS, OPERATOR_OUTPUTS, OPERATOR_OPTIONS = 4 };
enum { QUANTIZATION_SCALES = 2, QUANTIZATION_ZERO_POINTS = 3 };

/* NULL if the field has its default value. */
static inline const void *field(const table *owner, int number) {
    const uint8_t *start = (const uint8_t *)owner;
    const uint16_t *offsets = (const uint16_t *)(start - *(const int32_t *)start);
    return 2 * (number + 2) < offsets[0] && offsets[number + 2] ? start + offsets[number + 2]
                                                                : NULL;
}

static inline const void *follow(const void *offset) {
    return offset ? (const uint8_t *)offset + *(const uint32_t *)offset : NULL;
}

static inline int32_t int_field(const table *owner, int number, int32_t otherwise) {
    const int32_t *value = field(owner, number);
    return value ? *value : otherwise;
}

static inline int byte_field(const table *owner, int number) {
    const int8_t *value = field(owner, number);
    return value ? *value : 0;
}

static inline const vector *vector_field(const table *owner, int number) {
    return follow(field(owner, number));
}

static inline const table *table_at(const table *owner, int number, int index) {
    return follow(&vector_field(owner, number)->data[index]);
}

#endif
