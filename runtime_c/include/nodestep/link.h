/* Serves an agent over a byte stream that may be slow and may lose, repeat or damage bytes.
 *
 *     static uint8_t buffer[NS_LINK_BUFFER_BYTES(NS_LINK_DEFAULT_FRAME_BYTES)];
 *     static ns_link link;
 *
 *     ns_link_init(&link, &agent_config, &(ns_link_config){.read = uart_read, .write = uart_write,
 *                                                          .buffer = buffer,
 *                                                          .frame_bytes = 512});
 *     for (;;) {
 *         ns_link_poll(&link);
 *     }
 *
 * The two ends take turns, so a polled UART with no FIFO is enough. The firmware may print text
 * on the same stream: the host shows it as the board's log. Use a link from one thread.
 */
#ifndef NODESTEP_LINK_H
#define NODESTEP_LINK_H

#include "nodestep/agent.h"
#include "nodestep/commands_link.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A frame coming in, a frame going out, and half of one for short replies. */
#define NS_LINK_BUFFER_BYTES(frame_bytes) (2 * (frame_bytes) + (frame_bytes) / 2)

/* Packs a start of `data` into `out`. Returns the packed size and sets `*bytes` to how much of
 * `data` that stands for, or returns 0 if nothing is gained. */
typedef uint32_t (*ns_link_packer)(uint8_t *out, uint32_t capacity, const uint8_t *data,
                                   uint32_t *bytes);

/* Fill this with designated initializers. The fields after `frame_bytes` are optional. */
typedef struct {
    /* The next byte received, or -1 at once if there is none. */
    int (*read)(void *context);
    /* Sends or queues all of the bytes. */
    void (*write)(void *context, const uint8_t *data, size_t bytes);
    uint8_t *buffer; /* NS_LINK_BUFFER_BYTES(frame_bytes) */
    /* The most that either end sends in one piece: at least NS_LINK_MIN_FRAME_BYTES. */
    uint16_t frame_bytes;

    /* Called while a reply waits for the host, to sleep until a byte comes or to yield. */
    void (*wait)(void *context);
    /* How long a host may be silent, by the agent's clock, before its reply is dropped and the
     * application gets the arena back. Allow 5 s or more. 0 waits until a host connects again. */
    uint32_t patience_ms;
    ns_link_packer pack; /* ns_link_pack, or NULL to save its flash. */
    void *context;
    /* How many bytes can wait for `read` without loss, even during `write`: the size of a ring that
     * an interrupt or DMA fills. The host keeps that much in flight, so two frames or more speed
     * uploads up. Leave it 0 for a polled UART. */
    uint16_t receive_bytes;
} ns_link_config;

/* What a fault handler knows. */
typedef struct {
    const char *cause; /* Such as "bus fault". The text must stay valid. */
    uintptr_t pc;
    uintptr_t return_address; /* Or 0. */
    uintptr_t address;        /* Of the access that faulted, if `has_address`. */
    bool has_address;
} ns_cpu_fault;

typedef struct {
    ns_agent agent;

    /* Private. */
    ns_link_config config;
    bool (*before_node)(void *context, int32_t node);
    void *before_node_context;
    uint64_t silent_ticks; /* Since the host was last heard, as of `clock_reading`. */
    uint64_t clock_reading;
    uint32_t boot_id;
    uint32_t exchange;
    /* The reply from `acknowledged` on is the bytes held in the buffer, then the bytes lent. */
    uint32_t acknowledged;
    uint32_t sent;
    uint32_t held_bytes;
    uint32_t lent_bytes;
    const uint8_t *lent;
    ns_cpu_fault fault;
    int32_t fault_node;
    uint16_t incoming_bytes;
    uint16_t piece_bytes; /* The most of a reply that the host wants in one frame, or 0. */
    /* A frame, without its zeros, that comes while a request occupies the buffer. */
    uint8_t control[NS_LINK_MIN_FRAME_BYTES - 2];
    uint8_t turn;
    bool skipping;
    bool packing;
    bool cancelled;
    bool host_left; /* The arena goes back as soon as no request is under way. */
    bool orphaned;  /* The host has abandoned this reply. */
} ns_link;

/* The link supplies the agent's `write`. A `before_node` in `agent` is still called. */
void ns_link_init(ns_link *link, const ns_agent_config *agent, const ns_link_config *config);

/* Takes the bytes that have arrived, and never waits for more. If they complete a request, it
 * carries that out, which takes as long as the nodes and the reply do, and returns true. */
bool ns_link_poll(ns_link *link);

/* Tells the host of a CPU fault, and drops the request that was under way: the interrupted
 * ns_link_poll must never resume. Go on polling, from the handler or from a fresh stack. */
void ns_link_report_fault(ns_link *link, const ns_cpu_fault *fault);

/* True from ns_link_report_fault until a host has connected anew. Resetting is harmless then. */
bool ns_link_has_fault(const ns_link *link);

uint32_t ns_link_pack(uint8_t *out, uint32_t capacity, const uint8_t *data, uint32_t *bytes);

#ifdef __cplusplus
}
#endif

#endif
