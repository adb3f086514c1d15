/* The image: a model compiled for the runtime, flat and little-endian, read in place.
 *
 * Offsets count from the start of the image unless they say "arena". Every table is aligned to
 * four bytes. The host's writer takes these definitions from this file, so it holds nothing but
 * enums and plain structs. docs/internals/formats.md describes the whole.
 */
#ifndef NODESTEP_IMAGE_H
#define NODESTEP_IMAGE_H

#include <stdint.h>

enum {
    NS_IMAGE_MAGIC = 0x4D49534E, /* "NSIM" */
    NS_IMAGE_VERSION = 1,
    NS_NONE = -1, /* No node, tensor or kernel. */
    NS_MAX_RANK = 8,
    NS_MAX_ALIGNMENT_LOG2 = 12
};

typedef enum {
    NS_DTYPE_NONE = 0, /* An optional operand that was left out. */
    NS_DTYPE_FLOAT32 = 1,
    NS_DTYPE_INT8 = 2,
    NS_DTYPE_UINT8 = 3,
    NS_DTYPE_INT16 = 4,
    NS_DTYPE_INT32 = 5,
    NS_DTYPE_INT64 = 6,
    NS_DTYPE_BOOL = 7,
    NS_DTYPE_FLOAT16 = 8,
    NS_DTYPE_FLOAT64 = 9,
    NS_DTYPE_UINT16 = 10,
    NS_DTYPE_UINT32 = 11,
    NS_DTYPE_UINT64 = 12
} ns_dtype;

/* Where a tensor lives and who writes it. */
typedef enum {
    NS_ROLE_UNUSED = 0,     /* Not on the target, like a weight that a packed copy replaces. */
    NS_ROLE_CONSTANT = 1,   /* In the image. */
    NS_ROLE_INPUT = 2,      /* In the arena, written by the caller. */
    NS_ROLE_ACTIVATION = 3, /* In the arena, written by a kernel. */
    NS_ROLE_ALIAS = 4,      /* The bytes of `origin` under another shape. */
    NS_ROLE_STATE = 5       /* In the arena, carried from pass to pass. */
} ns_role;

typedef enum {
    NS_LAYOUT_ROW_MAJOR = 0,
    NS_LAYOUT_PACKED = 1 /* Arranged for one kernel; only that kernel can interpret it. */
} ns_layout;

enum {
    /* An input whose memory the plan gives to another tensor after its last consumer. */
    NS_TENSOR_REUSED = 1
};

enum {
    /* The node updates state among its inputs that no earlier node updates. */
    NS_NODE_OWNS_STATE = 1,
    /* The node updates state in any other way. */
    NS_NODE_SHARES_STATE = 2
};

typedef struct {
    uint32_t offset;
    uint32_t count;
} ns_table;

typedef struct {
    uint32_t magic;
    uint32_t version;
    /* CRC-32 of the bytes from `tables_bytes` (the field) to offset `tables_bytes`. The tables
     * hold each constant's CRC, so this number identifies the whole image. */
    uint32_t tables_crc;
    uint32_t tables_bytes; /* Constants follow the tables. */
    uint32_t image_bytes;
    uint8_t model_digest[32]; /* SHA-256 of the source model. */
    uint32_t image_alignment;
    uint32_t arena_alignment;
    uint32_t arena_bytes;
    /* The arena begins with the session's own bytes: two per kernel, then one per tensor. */
    uint32_t bookkeeping_bytes;
    /* Nodes from `step_count` on are nested: only a control-flow kernel runs them. */
    uint32_t step_count;
    ns_table nodes;   /* ns_node_record */
    ns_table tensors; /* ns_tensor_record */
    ns_table inputs;  /* int32_t tensor ids */
    ns_table outputs; /* int32_t tensor ids */
    ns_table kernels; /* uint32_t offsets of NUL-terminated names */
    /* State lies at this arena offset. A copy, as it was when the pass began, follows it. */
    uint32_t state_offset;
    uint32_t state_bytes;
    int32_t initial_state; /* A constant of `state_bytes`, or NS_NONE without state. */
} ns_image_header;

typedef struct {
    uint8_t dtype;  /* ns_dtype */
    uint8_t role;   /* ns_role */
    uint8_t layout; /* ns_layout */
    uint8_t flags;  /* NS_TENSOR_* */
    uint8_t rank;
    uint8_t alignment_log2;
    uint16_t reserved;
    uint32_t offset; /* In the image for a constant, else in the arena. */
    uint32_t bytes;
    uint32_t shape;        /* Offset of `rank` int32_t. */
    uint32_t quantization; /* Offset of an ns_quantization_record, or 0. */
    /* Readable while the cursor lies from `first`, its producer or NS_NONE, to `last`, its last
     * consumer. A graph output's `last` is `step_count`. */
    int32_t first;
    int32_t last;
    /* For an alias, the tensor that owns the bytes. For a constant that the host prepared, the
     * weight that it was made from. Otherwise NS_NONE. */
    int32_t origin;
    uint32_t crc; /* CRC-32 of a constant's bytes. */
} ns_tensor_record;

/* Followed by `count` float scales, then `count` int32_t zero points. */
typedef struct {
    uint32_t count;
    int32_t axis;
} ns_quantization_record;

typedef struct {
    int32_t kernel; /* Index into the kernel table, or NS_NONE for a node that does nothing. */
    uint32_t flags; /* NS_NODE_* */
    /* Offset of int32_t tensor ids: the inputs (NS_NONE where left out), then the outputs. */
    uint32_t operands;
    uint16_t input_count;
    uint16_t output_count;
    uint32_t params; /* Offset of the kernel's parameter struct. */
    uint32_t params_bytes;
    uint32_t scratch; /* In the arena. */
    uint32_t scratch_bytes;
} ns_node_record;

#endif
