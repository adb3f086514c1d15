/* ns_open refuses every damaged image that it could not run safely. */
#include "toy.h"

#define REFUSED(damage, status)                                                                    \
    (build_chain(), (damage), CHECK_EQ(open_toy(), status), CHECK(!session.header))
#define BAD(damage) REFUSED(image.damage, NS_ERR_IMAGE_FORMAT)
#define BAD_TENSOR(id, damage) (BAD(tensors[id].damage), CHECK_EQ(session.fault.tensor, id))
#define BAD_NODE(id, damage) (BAD(damage), CHECK_EQ(session.fault.node, id))

static void damaged_header(void) {
    REFUSED(image.header.version++, NS_ERR_IMAGE_VERSION);
    BAD(header.magic++);
    BAD(header.tables_bytes = 16);
    BAD(header.image_bytes++);
    BAD(header.image_alignment = 3);
    BAD(header.arena_alignment = 2);
    BAD(header.bookkeeping_bytes = 1);
    BAD(header.step_count = 0);
    BAD(header.step_count = 5);
    BAD(header.nodes.count = UINT32_MAX);
    BAD(header.tensors.offset++);
    BAD(header.state_offset = 0);
    BAD(header.state_bytes = TENSOR_BYTES);
    BAD(input = A);
    BAD(output = MAX_TENSORS);
    BAD(kernels[0] = AT(constant));
    REFUSED((image.kernels[0] = AT(constant) - 1, image.names[NEST][15] = 'x'),
            NS_ERR_IMAGE_FORMAT);
}

static void damaged_tables(void) {
    BAD_TENSOR(A, dtype = 99);
    BAD_TENSOR(A, role = 99);
    BAD_TENSOR(A, layout = NS_LAYOUT_PACKED);
    BAD_TENSOR(A, rank = NS_MAX_RANK + 1);
    BAD_TENSOR(A, alignment_log2 = 1);
    BAD_TENSOR(A, bytes = 4);
    BAD_TENSOR(A, shape = AT(constant));
    BAD_TENSOR(A, quantization = AT(constant));
    BAD_TENSOR(A, offset++);
    BAD_TENSOR(A, offset = 0);
    BAD_TENSOR(A, offset = ARENA_BYTES - 4);
    BAD_TENSOR(A, last = 5);
    BAD_TENSOR(W, offset = 0);
    BAD_TENSOR(W, offset += 4);
    BAD_TENSOR(V, origin = V);
    BAD_TENSOR(V, origin = C);
    BAD(shape = -2);
    BAD(quantization.record.count = 3);
    BAD_NODE(1, nodes[1].kernel = KERNEL_COUNT);
    BAD_NODE(1, nodes[1].kernel = NS_NONE);
    BAD_NODE(1, nodes[1].params_bytes = UINT32_MAX);
    BAD_NODE(1, nodes[1].scratch = slot(1));
    BAD_NODE(1, nodes[1].scratch_bytes++);
    BAD_NODE(1, operands[1][0] = MAX_TENSORS);
    BAD_NODE(1, operands[1][0] = X);
    BAD_NODE(1, tensors[C].offset = slot(0));
}

static void checksums(void) {
    for (uint32_t i = AT(header.model_digest); i < AT(constant); i++) {
        build_chain();
        seal();
        ((uint8_t *)&image)[i] ^= 1;
        CHECK_EQ(ns_open(&session, &config), NS_ERR_IMAGE_CHECKSUM);
    }
    REFUSED(image.constant[1]++, NS_ERR_WEIGHT_DAMAGED);
    CHECK_EQ(session.fault.tensor, W);
    config.skip_weight_check = true;
    CHECK_OK(open_toy());
}

/* Each copy has its own allocation, so that the sanitizer sees a read past its end. */
static void truncation(void) {
    build_chain();
    seal();
    for (size_t bytes = 0; bytes <= sizeof image; bytes++) {
        void *copy = memcpy(malloc(bytes ? bytes : 1), &image, bytes);
        config.image = copy;
        config.image_bytes = bytes;
        CHECK_EQ(ns_open(&session, &config), bytes < sizeof image ? NS_ERR_IMAGE_FORMAT : NS_OK);
        free(copy);
    }
}

static void memory_and_kernels(void) {
    REFUSED(config.image = NULL, NS_ERR_IMAGE_FORMAT);
    REFUSED(config.image = (char *)&image + 1, NS_ERR_ALIGNMENT);
    REFUSED(config.arena = NULL, NS_ERR_ARENA_SIZE);
    REFUSED(config.arena_bytes--, NS_ERR_ARENA_SIZE);
    REFUSED(config.arena = (char *)arena + 1, NS_ERR_ALIGNMENT);
    REFUSED(config.kernel_count--, NS_ERR_KERNEL_MISSING);
    CHECK(strcmp(session.fault.message, "toy/add") == 0);
    REFUSED(image.tensors[Y].dtype = NS_DTYPE_FLOAT32, NS_ERR_KERNEL_REFUSED);
    CHECK_EQ(session.fault.node, 3);
}

/* Any status will do: the sanitizers are the judges. */
static void exercise(void) {
    static const int32_t zeros[ARENA_BYTES / 4];
    for (int32_t id = 0; id < MAX_TENSORS; id++) {
        set_x(1);
        ns_replace(&session, id);
        for (int32_t node = 0; node < 4; node++) {
            if (step_to(node) == NS_NEEDS_TENSOR) {
                ns_write(&session, session.fault.tensor, 0, zeros, TENSOR_BYTES);
            }
            ns_tensor tensor;
            if (ns_get_tensor(&session, id, &tensor) == NS_OK) {
                ns_crc32(0, tensor.data, tensor.bytes);
            }
        }
    }
    ns_reset_state(&session);
}

static void mutate_every_word(void) {
    const toy_image intact = image;
    uint32_t opened = 0;
    for (size_t at = 0; at < sizeof image; at += 4) {
        const uint32_t values[] = {0,
                                   1,
                                   2,
                                   3,
                                   4,
                                   8,
                                   PLAN_AT,
                                   ARENA_BYTES,
                                   AT(constant) - 4,
                                   AT(constant),
                                   sizeof image,
                                   0xFFFF,
                                   INT32_MAX,
                                   0xFFFFFFFC,
                                   UINT32_MAX};
        for (size_t i = 0; i < 32 + COUNT(values); i++) {
            uint32_t word;
            image = intact;
            memcpy(&word, (char *)&image + at, 4);
            word = i < 32 ? word ^ (1u << i) : values[i - 32];
            memcpy((char *)&image + at, &word, 4);
            if (open_toy() == NS_OK) {
                opened++;
                exercise();
            }
        }
    }
    CHECK(opened > 0);
}

int main(void) {
    damaged_header();
    damaged_tables();
    checksums();
    truncation();
    memory_and_kernels();
    build_chain();
    mutate_every_word();
    build_stateful();
    mutate_every_word();
    build_nested(2);
    mutate_every_word();
    return 0;
}
