/* The agent, driven through its wire format. */
#include "nodestep/agent.h"
#include "toy.h"

static ns_agent agent;
static uint32_t memory[(sizeof image + ARENA_BYTES + TENSOR_BYTES) / 4];
static uint8_t reply[4096];
static size_t reply_bytes;

static void collect(void *context, const void *data, size_t bytes) {
    (void)context;
    CHECK(bytes <= sizeof reply - reply_bytes);
    memcpy(reply + reply_bytes, data, bytes);
    reply_bytes += bytes;
}

/* A word of the reply's first record of this kind, or -1. */
static int64_t reply_word(ns_record_kind kind, size_t index) {
    uint32_t length, word;
    for (size_t at = 0; at < reply_bytes; at += 5 + length) {
        memcpy(&length, reply + at + 1, 4);
        if (reply[at] == kind) {
            memcpy(&word, reply + at + 5 + 4 * index, 4);
            return word;
        }
    }
    return -1;
}

/* The request is allocated to fit, so that the sanitizer sees a read past its end. */
static int64_t ask(uint8_t opcode, const void *args, size_t arg_bytes, const void *payload,
                   size_t bytes) {
    uint8_t *request = malloc(1 + arg_bytes + bytes);
    request[0] = opcode;
    memcpy(request + 1, args, arg_bytes);
    memcpy(request + 1 + arg_bytes, payload, bytes);
    reply_bytes = 0;
    ns_agent_handle(&agent, request, 1 + arg_bytes + bytes);
    free(request);
    const int64_t status = reply_word(NS_RECORD_DONE, 0);
    CHECK(status >= 0);
    CHECK_EQ(reply_word(NS_RECORD_FAULT, 0) >= 0, status % NS_DONE_COMPLETE != NS_OK);
    return status;
}

#define WORDS(...) (const uint32_t[]){__VA_ARGS__}, sizeof((const uint32_t[]){__VA_ARGS__})
#define NOTHING "", 0

static void boot(size_t memory_bytes, const void *linked) {
    build_chain();
    seal();
    ns_agent_init(&agent, &(ns_agent_config){.image = linked,
                                             .image_bytes = linked ? sizeof image : 0,
                                             .memory = memory,
                                             .memory_bytes = memory_bytes,
                                             .kernels = kernels,
                                             .kernel_count = KERNEL_COUNT,
                                             .write = collect});
}

static void short_and_unknown_requests(void) {
    static const uint8_t zeros[4 * NS_MAX_ARGUMENTS];
    const size_t words[] = {0, 0, 0, 1, 0, 4, 3, 1, 1, 1, 4, 4, 1, 0}; /* By opcode. */
    boot(sizeof memory, NULL);
    reply_bytes = 0;
    ns_agent_handle(&agent, NULL, 0);
    CHECK_EQ(reply_word(NS_RECORD_DONE, 0), NS_ERR_ARGUMENT);
    CHECK_EQ(ask(0, NOTHING, NOTHING), NS_ERR_UNSUPPORTED);
    CHECK_EQ(ask(255, NOTHING, NOTHING), NS_ERR_UNSUPPORTED);
    for (uint8_t opcode = 1; opcode < COUNT(words); opcode++) {
        for (size_t bytes = 0; bytes < 4 * words[opcode]; bytes++) {
            CHECK_EQ(ask(opcode, zeros, bytes, NOTHING), NS_ERR_ARGUMENT);
        }
        if (opcode > NS_COMMAND_OPEN) {
            CHECK_EQ(ask(opcode, zeros, 4 * words[opcode], NOTHING), NS_ERR_NOT_OPEN);
        }
    }
}

static void upload_open_and_run(void) {
    boot(sizeof memory, NULL);
    CHECK_EQ(ask(NS_COMMAND_OPEN, NOTHING, NOTHING), NS_ERR_IMAGE_FORMAT);
    CHECK_EQ(ask(NS_COMMAND_UPLOAD, WORDS(4), &image, 4), NS_ERR_ARGUMENT);
    CHECK_OK(ask(NS_COMMAND_UPLOAD, WORDS(0), &image, 201));
    CHECK_EQ(ask(NS_COMMAND_OPEN, NOTHING, NOTHING), NS_ERR_IMAGE_FORMAT);
    CHECK_OK(ask(NS_COMMAND_HELLO, NOTHING, NOTHING));
    CHECK_EQ(reply_word(NS_RECORD_TARGET, 2), sizeof memory);
    CHECK_EQ(reply_word(NS_RECORD_IMAGE, 0), -1);
    CHECK_OK(ask(NS_COMMAND_UPLOAD, WORDS(201), (char *)&image + 201, sizeof image - 201));
    CHECK_OK(ask(NS_COMMAND_OPEN, NOTHING, NOTHING));
    CHECK_OK(ask(NS_COMMAND_DIGEST_CONSTANTS, NOTHING, NOTHING));
    CHECK_EQ(reply_word(NS_RECORD_DIGEST, 1), image.tensors[W].crc);

    CHECK_EQ(ask(NS_COMMAND_EXECUTE, WORDS(3, 3, 0, 0), NOTHING), NS_NEEDS_TENSOR);
    CHECK_EQ(reply_word(NS_RECORD_FAULT, 1), X);
    CHECK_OK(ask(NS_COMMAND_WRITE, WORDS(NS_SPACE_TENSOR, X, 0), WORDS(1, 1)));
    CHECK_OK(ask(NS_COMMAND_EXECUTE, WORDS(3, 3, NS_EXECUTE_TENSORS | NS_EXECUTE_UNCOUNTED, 0),
                 NOTHING));
    CHECK_EQ(reply_word(NS_RECORD_TENSOR, 1), 23);
    CHECK_EQ(ask(NS_COMMAND_READ, WORDS(NS_SPACE_TENSOR, Y, 4, UINT32_MAX), NOTHING),
             NS_ERR_ARGUMENT);
    CHECK_OK(ask(NS_COMMAND_READ, WORDS(NS_SPACE_TENSOR, Y, 4, 4), NOTHING));
    CHECK_EQ(reply_word(NS_RECORD_DATA, 0), 23);
    CHECK_EQ(ask(NS_COMMAND_EXECUTE, WORDS(3, 3, 0, 0), NOTHING), NS_DONE_COMPLETE);

    /* An upload overwrites the open image, so it must close the session. */
    ask(NS_COMMAND_UPLOAD, WORDS(0), WORDS(0));
    CHECK_EQ(ask(NS_COMMAND_REWIND, WORDS(0), NOTHING) % NS_DONE_COMPLETE, NS_ERR_NOT_OPEN);
}

static void too_little_memory(void) {
    boot(sizeof image - 1, NULL);
    CHECK_EQ(ask(NS_COMMAND_UPLOAD, WORDS(0), &image, sizeof image), NS_ERR_ARGUMENT);
    boot(sizeof image + ARENA_BYTES - 1, NULL);
    CHECK_OK(ask(NS_COMMAND_UPLOAD, WORDS(0), &image, sizeof image));
    CHECK_EQ(ask(NS_COMMAND_OPEN, NOTHING, NOTHING), NS_ERR_ARENA_SIZE);
}

static void linked_image(void) {
    boot(ARENA_BYTES, &image);
    CHECK_EQ(ask(NS_COMMAND_UPLOAD, WORDS(0), WORDS(0)), NS_ERR_READ_ONLY);
    CHECK_OK(ask(NS_COMMAND_HELLO, NOTHING, NOTHING));
    CHECK_EQ(reply_word(NS_RECORD_IMAGE, 0), 1);
    CHECK_OK(ask(NS_COMMAND_OPEN, NOTHING, NOTHING));
}

int main(void) {
    short_and_unknown_requests();
    upload_open_and_run();
    too_little_memory();
    linked_image();
    return 0;
}
