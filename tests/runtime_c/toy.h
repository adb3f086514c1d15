/* Toy kernels and an image builder. Every tensor is two int32_t, so sums show what ran on what. */
#ifndef NODESTEP_TESTS_TOY_H
#define NODESTEP_TESTS_TOY_H

#include <string.h>

#include "check.h"
#include "nodestep/session.h"

enum {
    MAX_NODES = 12,
    MAX_TENSORS = 8,
    TENSOR_BYTES = 8,
    STATE_AT = 16,
    PLAN_AT = 32,
    ARENA_BYTES = 64
};
enum { ADD, ACCUMULATE, NEST, KERNEL_COUNT };

typedef struct {
    ns_image_header header;
    ns_node_record nodes[MAX_NODES];
    ns_tensor_record tensors[MAX_TENSORS];
    int32_t operands[MAX_NODES][4];
    uint32_t params[MAX_NODES][2];
    int32_t input, output, shape;
    struct {
        ns_quantization_record record;
        float scale;
        int32_t zero_point;
    } quantization;
    uint32_t kernels[KERNEL_COUNT];
    char names[KERNEL_COUNT][16];
    int32_t constant[2];
} toy_image;

#define AT(member) ((uint32_t)((char *)&image.member - (char *)&image))

static toy_image image;
static int32_t arena[ARENA_BYTES / 4], spare[2];
static ns_config config;
static ns_session session;

static struct toy_script {
    uint32_t runs[MAX_NODES];
    int32_t failing_node, cancelled_node;
    uint64_t now, cost; /* A virtual clock, and what a kernel adds to it. */
} toy;

static inline bool is_pair(ns_tensor tensor) {
    return tensor.dtype == NS_DTYPE_INT32 && tensor.count == 2;
}

static inline bool check_pairs(const ns_call *call) {
    bool valid = true;
    for (uint32_t i = 0; i < call->input_count; i++) {
        valid &= is_pair(ns_input(call, i));
    }
    for (uint32_t i = 0; i < call->output_count; i++) {
        valid &= is_pair(ns_output(call, i));
    }
    return valid;
}

/* Output k is the sum of the inputs, plus k. */
static inline ns_status run_add(const ns_call *call) {
    toy.runs[call->node % MAX_NODES]++;
    toy.now += toy.cost;
    memset(call->scratch, 0xAA, call->scratch_bytes);
    for (uint32_t k = 0; k < call->output_count; k++) {
        uint32_t *out = ns_output(call, k).data;
        out[0] = out[1] = k;
        for (uint32_t i = 0; i < call->input_count; i++) {
            const uint32_t *in = ns_input(call, i).data;
            out[0] += in[0];
            out[1] += in[1];
        }
    }
    return call->node == toy.failing_node ? ns_fail(call, "told to fail") : NS_OK;
}

static inline bool check_accumulate(const ns_call *call) {
    return check_pairs(call) && ns_input(call, 1).role == NS_ROLE_STATE && call->output_count == 1;
}

/* As add, but the sum also becomes the state. */
static inline ns_status run_accumulate(const ns_call *call) {
    const ns_status status = run_add(call);
    memcpy(ns_input(call, 1).data, ns_output(call, 0).data, TENSOR_BYTES);
    return status;
}

static inline bool check_nest(const ns_call *call) {
    return call->params_bytes == 8;
}

static inline ns_status run_nest(const ns_call *call) {
    const uint32_t *range = call->params;
    return ns_run_nested(call, range[0], range[1]);
}

static const ns_kernel add_kernel = {"toy/add", check_pairs, run_add};
static const ns_kernel accumulate_kernel = {"toy/accumulate", check_accumulate, run_accumulate};
static const ns_kernel nest_kernel = {"toy/nest", check_nest, run_nest};
/* Not in the image's order, so that kernels must be found by name. */
static const ns_kernel *const kernels[] = {&nest_kernel, &accumulate_kernel, &add_kernel};

/* Takes long, so that it would show in any measurement that included it. */
static inline bool before_node(void *context, int32_t node) {
    (void)context;
    toy.now += 1000 * toy.cost;
    return node != toy.cancelled_node;
}

static inline void begin_image(int32_t constant) {
    toy = (struct toy_script){.failing_node = NS_NONE, .cancelled_node = NS_NONE};
    image = (toy_image){.header = {.magic = NS_IMAGE_MAGIC,
                                   .version = NS_IMAGE_VERSION,
                                   .tables_bytes = AT(constant),
                                   .image_bytes = sizeof image,
                                   .image_alignment = 4,
                                   .arena_alignment = 4,
                                   .arena_bytes = ARENA_BYTES,
                                   .bookkeeping_bytes = STATE_AT,
                                   .nodes = {AT(nodes), 0},
                                   .tensors = {AT(tensors), 0},
                                   .inputs = {AT(input), 1},
                                   .outputs = {AT(output), 1},
                                   .kernels = {AT(kernels), KERNEL_COUNT},
                                   .state_offset = STATE_AT,
                                   .initial_state = NS_NONE},
                        .shape = 2,
                        .quantization = {{1, 0}, 0.5f, 3},
                        .kernels = {AT(names[ADD]), AT(names[ACCUMULATE]), AT(names[NEST])},
                        .names = {"toy/add", "toy/accumulate", "toy/nest"},
                        .constant = {constant, constant}};
    memset(arena, 0xAA, sizeof arena);
    config = (ns_config){.image = &image,
                         .image_bytes = sizeof image,
                         .arena = arena,
                         .arena_bytes = sizeof arena,
                         .kernels = kernels,
                         .kernel_count = KERNEL_COUNT,
                         .spare = spare,
                         .spare_bytes = sizeof spare,
                         .before_node = before_node};
}

static inline uint32_t slot(uint32_t index) {
    return PLAN_AT + index * TENSOR_BYTES;
}

static inline void put_tensor(int32_t id, ns_role role, uint32_t offset, int32_t first,
                              int32_t last) {
    image.tensors[id] = (ns_tensor_record){
        .dtype = NS_DTYPE_INT32,
        .role = (uint8_t)role,
        .rank = 1,
        .alignment_log2 = 2,
        .offset = offset,
        .bytes = TENSOR_BYTES,
        .shape = AT(shape),
        .first = first,
        .last = last,
        .origin = NS_NONE,
        .crc = role == NS_ROLE_CONSTANT ? ns_crc32(0, image.constant, TENSOR_BYTES) : 0};
    image.header.tensors.count = (uint32_t)id + 1;
}

#define ADD_NODE(kernel, inputs, outputs, ...)                                                     \
    add_node(kernel, inputs, outputs, (const int32_t[4]){__VA_ARGS__})

static inline void add_node(int32_t kernel, uint16_t inputs, uint16_t outputs, const int32_t *ids) {
    const uint32_t node = image.header.nodes.count++;
    memcpy(image.operands[node], ids, sizeof image.operands[node]);
    image.nodes[node] = (ns_node_record){.kernel = kernel,
                                         .operands = AT(operands[node]),
                                         .input_count = inputs,
                                         .output_count = outputs,
                                         .params = AT(params[node]),
                                         .params_bytes = 8,
                                         .scratch = slot(3),
                                         .scratch_bytes = TENSOR_BYTES};
    image.header.step_count = node + 1;
}

static inline void add_nest(uint32_t first, uint32_t count) {
    image.params[image.header.nodes.count][0] = first;
    image.params[image.header.nodes.count][1] = count;
    ADD_NODE(NEST, 0, 0, NS_NONE);
}

static inline void seal(void) {
    const uint32_t from = AT(header.tables_bytes), to = image.header.tables_bytes;
    if (from <= to && to <= sizeof image) {
        image.header.tables_crc = ns_crc32(0, (char *)&image + from, to - from);
    }
}

static inline ns_status open_toy(void) {
    seal();
    return ns_open(&session, &config);
}

enum { X, W, A, B, C, V, Y };

/* A = X + 10; B, C = A, A + 1; V = alias of B; Y = V + C. B overwrites X, and Y overwrites A. */
static inline void build_chain(void) {
    begin_image(10);
    put_tensor(X, NS_ROLE_INPUT, slot(0), NS_NONE, 0);
    put_tensor(W, NS_ROLE_CONSTANT, AT(constant), NS_NONE, 4);
    put_tensor(A, NS_ROLE_ACTIVATION, slot(1), 0, 1);
    put_tensor(B, NS_ROLE_ACTIVATION, slot(0), 1, 2);
    put_tensor(C, NS_ROLE_ACTIVATION, slot(2), 1, 3);
    put_tensor(V, NS_ROLE_ALIAS, slot(0), 2, 3);
    put_tensor(Y, NS_ROLE_ACTIVATION, slot(1), 3, 4);
    image.tensors[X].flags = NS_TENSOR_REUSED;
    image.tensors[X].quantization = AT(quantization);
    image.tensors[V].origin = B;
    image.output = Y;
    ADD_NODE(ADD, 2, 1, X, W, A);
    ADD_NODE(ADD, 1, 2, A, B, C);
    ADD_NODE(NS_NONE, 1, 1, B, V);
    ADD_NODE(ADD, 2, 1, V, C, Y);
}

enum { S = C };

/* From S = 100: A = S += X; B = S += A. So X = 1 gives 101 and 202. B overwrites X. */
static inline void build_stateful(void) {
    begin_image(100);
    put_tensor(X, NS_ROLE_INPUT, slot(0), NS_NONE, 0);
    put_tensor(W, NS_ROLE_CONSTANT, AT(constant), NS_NONE, 2);
    put_tensor(A, NS_ROLE_ACTIVATION, slot(1), 0, 1);
    put_tensor(B, NS_ROLE_ACTIVATION, slot(0), 1, 2);
    put_tensor(S, NS_ROLE_STATE, STATE_AT, NS_NONE, 2);
    image.tensors[X].flags = NS_TENSOR_REUSED;
    image.header.state_bytes = TENSOR_BYTES;
    image.header.initial_state = W;
    image.output = B;
    ADD_NODE(ACCUMULATE, 2, 1, X, S, A);
    ADD_NODE(ACCUMULATE, 2, 1, A, S, B);
    image.nodes[0].flags = NS_NODE_OWNS_STATE;
    image.nodes[1].flags = NS_NODE_SHARES_STATE;
}

/* One step, which gets to A = X + 10 through `depth` levels of nesting. */
static inline void build_nested(uint32_t depth) {
    begin_image(10);
    put_tensor(X, NS_ROLE_INPUT, slot(0), NS_NONE, 0);
    put_tensor(W, NS_ROLE_CONSTANT, AT(constant), NS_NONE, 1);
    put_tensor(A, NS_ROLE_ACTIVATION, slot(1), 0, 1);
    image.output = A;
    for (uint32_t node = 0; node < depth; node++) {
        add_nest(node + 1, 1);
    }
    ADD_NODE(ADD, 2, 1, X, W, A);
    image.header.step_count = 1;
}

static inline ns_status set_x(int32_t value) {
    return ns_set_input(&session, 0, (const int32_t[]){value, value}, TENSOR_BYTES);
}

static inline ns_status supply(int32_t id, int32_t value) {
    return ns_write(&session, id, 0, (const int32_t[]){value, value}, TENSOR_BYTES);
}

static inline ns_status step_to(int32_t node) {
    return ns_execute(&session, node, NULL, NULL);
}

static inline ns_status run(void) {
    return ns_run(&session, NULL, NULL);
}

static inline void start(void) {
    CHECK_OK(open_toy());
    CHECK_OK(set_x(1));
}

/* The tensor's value, or minus the status that refused it. */
static inline int32_t value_of(int32_t id) {
    ns_tensor tensor;
    const ns_status status = ns_get_tensor(&session, id, &tensor);
    if (status != NS_OK) {
        return -(int32_t)status;
    }
    const int32_t *values = tensor.data;
    CHECK_EQ(values[1], values[0]);
    return values[0];
}

#define CHECK_NEEDS(call, id) (CHECK_EQ(call, NS_NEEDS_TENSOR), CHECK_EQ(session.fault.tensor, id))

#endif
