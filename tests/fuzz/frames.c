/* Any bytes on the link. A piece that begins like a frame is given a right CRC and encoding, so
 * that mutations reach past them; any other piece is line noise. */
#include "agent.h"

#include "frame.h"
#include "nodestep/link.h"

enum { FRAME_BYTES = 128 };

static ns_link board;
static uint8_t wire[256];
static size_t wire_bytes, wire_read;

static int read_byte(void *context) {
    (void)context;
    while (wire_read == wire_bytes) {
        const uint8_t *piece = next_piece(&wire_bytes);
        wire_read = 0;
        if (!piece) {
            wire_bytes = 0;
            return -1;
        }
        const bool framed = wire_bytes >= NS_FRAME_HEADER_BYTES && piece[0] >= NS_FRAME_CONNECT &&
                            wire_bytes <= ns_frame_capacity(sizeof wire);
        const uint32_t headroom = framed ? ns_frame_headroom(sizeof wire) : 0;
        memcpy(wire + headroom, piece, wire_bytes);
        if (framed) {
            wire_bytes = ns_frame_encode(wire, headroom, (uint32_t)wire_bytes);
        }
    }
    return wire[wire_read++];
}

static void write_bytes(void *context, const uint8_t *data, size_t bytes) {
    discard(context, data, bytes);
}

static void serve(void) {
    while (input != input_end || wire_read != wire_bytes) {
        (void)ns_link_poll(&board);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    const ns_agent_config agent = start_agent(data, bytes);
    uint8_t *buffer = exact_copy(NULL, NS_LINK_BUFFER_BYTES(FRAME_BYTES));
    wire_bytes = wire_read = 0;
    ns_link_init(&board, &agent,
                 &(ns_link_config){.read = read_byte,
                                   .write = write_bytes,
                                   .buffer = buffer,
                                   .frame_bytes = FRAME_BYTES,
                                   .patience_ms = 20,
                                   .pack = ns_link_pack,
                                   .receive_bytes = bytes % 2 ? 2 * FRAME_BYTES : 0});
    run_briefly(serve);
    free(buffer);
    return 0;
}
