/* The frames in which commands travel over a link. docs/internals/link.md specifies the exchange.
 *
 * A frame is a kind byte, a 32-bit number, a body and a CRC-32, COBS-encoded between two zero
 * bytes. The server takes these definitions from this file.
 */
#ifndef NODESTEP_COMMANDS_LINK_H
#define NODESTEP_COMMANDS_LINK_H

enum {
    NS_LINK_VERSION = 1,
    /* On the wire, both zero bytes included. */
    NS_LINK_MIN_FRAME_BYTES = 64,
    NS_LINK_DEFAULT_FRAME_BYTES = 512
};

/* No kind is a byte of UTF-8, which tells frames from text. Each comment gives (number; body). */
typedef enum {
    /* From the host. */
    NS_FRAME_CONNECT = 0xF5, /* (boot id; u8 NS_CONNECT_* flags) */
    NS_FRAME_REQUEST = 0xF6, /* (exchange; a request) */
    /* (exchange; u32 offset, u32 bytes wanted again, u8 cancel, then optionally u16 piece bytes
     * and, for each further gap, u16 bytes skipped and u16 bytes wanted) */
    NS_FRAME_ACK = 0xF7,

    /* From the board. */
    /* (boot id; u16 version, u16 frame bytes, optional u16 receive bytes), in every version */
    NS_FRAME_WELCOME = 0xF8,
    NS_FRAME_STRANGER = 0xF9, /* (boot id, or 0 after a reset;) */
    NS_FRAME_MISSED = 0xFA,   /* (the exchange whose request has yet to arrive;) */
    NS_FRAME_DATA = 0xFB,     /* (exchange; u8 ns_link_turn, u32 offset, bytes of the reply) */
    NS_FRAME_PACKED = 0xFC,   /* As DATA, with the bytes packed. */
    NS_FRAME_NODE = 0xFD,     /* (exchange; i32 node that now starts) */
    /* (boot id; i32 node, u64 pc, u64 return address, u64 address, u8 has address, cause) */
    NS_FRAME_FAULT = 0xFE
} ns_frame_kind;

enum { NS_CONNECT_PACKING = 1 };

/* What the board does after a frame of a reply. */
typedef enum {
    NS_TURN_KEPT = 0,    /* It sends more, or works. */
    NS_TURN_WAITING = 1, /* It goes on once everything so far is acknowledged. */
    NS_TURN_DONE = 2     /* It is ready for the next request. */
} ns_link_turn;

#endif
