/* The runtime as a child process of the server, on the server's own machine.
 *
 * The server takes these definitions from this file.
 */
#ifndef NODESTEP_WORKER_H
#define NODESTEP_WORKER_H

#include <stddef.h>
#include <stdint.h>

enum {
    NS_WORKER_MAX_REQUEST = 1048640, /* A mebibyte of payload, and its arguments. */
    NS_WORKER_MAX_THREADS = 256
};

/* Only the worker has this command. nodestep/commands.h describes the notation. */
typedef enum {
    /* (samples, whether to time them; for each sample, the bytes of each input) -> per sample: DATA
     * for each output, then SAMPLE. Each sample is a pass from the first state. */
    NS_COMMAND_RUN_SAMPLES = 112
} ns_worker_opcode;

/* Memory shared with the server, which can still read it after a crash and during a hang. */
typedef struct {
    volatile int32_t node;   /* The last node that this request started, or NS_NONE. */
    volatile uint32_t beats; /* Counts the starts. */
    volatile uint32_t cancel;
    char failure[1024]; /* Why the worker could not start. */
    /* The part of the reply that has not been sent yet. It outlives a kernel's crash. */
    uint32_t pending_bytes;
    uint8_t pending[65536];
} ns_worker_progress;

typedef struct {
    /* A stream. Each request is preceded by its length in four bytes; replies go back bare. */
    intptr_t socket;
    ns_worker_progress *progress;
    const void *image; /* May be NULL, for a worker that is only asked to describe itself. */
    size_t image_bytes;
    size_t memory_bytes;
    uint32_t threads;
    const char *const *facts;
    /* Paths of shared libraries that define ns_native_kernels. Ends with NULL. */
    const char *const *libraries;
} ns_worker_config;

/* The folders of kernels/tuned/ whose kernels this CPU can run, best first, between commas. */
const char *ns_worker_isa(void);

/* Answers requests until the stream ends, or fills in `failure`. */
void ns_worker_serve(const ns_worker_config *config);

#endif
