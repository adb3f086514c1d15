/* The command set: what the server says to every target, through a pipe or over a link.
 *
 * A request is one opcode byte, then that command's arguments as little-endian 32-bit words, then
 * any payload. A reply is a run of records that ends with NS_RECORD_DONE. A record is one kind
 * byte, a 32-bit length, and that many bytes: its words, then any payload. A reader skips kinds
 * that it does not know. The server takes these definitions from this file.
 */
#ifndef NODESTEP_COMMANDS_H
#define NODESTEP_COMMANDS_H

enum { NS_PROTOCOL_VERSION = 1, NS_MAX_ARGUMENTS = 8 };

/* Each comment gives (arguments; payload) -> records before DONE. */
typedef enum {
    NS_COMMAND_HELLO = 1,      /* () -> TARGET, COMMAND..., COUNTER..., IMAGE if one is held */
    NS_COMMAND_DESCRIBE = 2,   /* () -> FACT..., KERNEL... */
    NS_COMMAND_UPLOAD = 3,     /* (offset; bytes of an image) */
    NS_COMMAND_OPEN = 4,       /* (): opens the held image afresh */
    NS_COMMAND_READ = 5,       /* (ns_space, tensor, offset, length) -> DATA */
    NS_COMMAND_WRITE = 6,      /* (ns_space, tensor, offset; bytes) */
    NS_COMMAND_BEGIN_PASS = 7, /* (ns_pass_start) */
    NS_COMMAND_REWIND = 8,     /* (whether to mark the pass complete) */
    NS_COMMAND_REPLACE = 9,    /* (tensor) */
    /* (node, first node to report, NS_EXECUTE_* flags, counter) -> per reported node: TENSOR or
     * DIGEST for each output, then NODE */
    NS_COMMAND_EXECUTE = 10,
    NS_COMMAND_TIME_BEGIN = 11,      /* (node or NS_NONE, number, min_repeat_ms, counter) */
    NS_COMMAND_TIME = 12,            /* (repeats) -> SAMPLE... */
    NS_COMMAND_DIGEST_CONSTANTS = 13 /* () -> DIGEST... */
} ns_opcode;

/* Each comment gives (words; payload). */
typedef enum {
    NS_RECORD_DONE = 1,  /* (status + 256 if the pass is complete, cursor, nodes executed) */
    NS_RECORD_FAULT = 2, /* (node, tensor; message): precedes a DONE that is not NS_OK */
    NS_RECORD_DATA = 3,  /* (; bytes) */
    /* (protocol version, newest image version, bytes of memory, its alignment) */
    NS_RECORD_TARGET = 4,
    NS_RECORD_COMMAND = 5, /* (; one opcode): one record per command that the target has */
    NS_RECORD_COUNTER = 6, /* (ns_counter_kind, bits, hz low, hz high; name) */
    NS_RECORD_IMAGE = 7,   /* (1 if linked in, 0 if uploaded; ns_image_header) */
    NS_RECORD_FACT = 8,    /* (; "key=value") */
    NS_RECORD_KERNEL = 9,  /* (; name) */
    NS_RECORD_TENSOR = 10, /* (tensor; bytes) */
    NS_RECORD_DIGEST = 11, /* (tensor, CRC-32) */
    NS_RECORD_NODE = 12,   /* (node), or with NS_EXECUTE_TICKS (node, ticks low, ticks high) */
    NS_RECORD_SAMPLE = 13  /* (calls, ticks low, ticks high) */
} ns_record_kind;

enum { NS_DONE_COMPLETE = 256 };

typedef enum {
    NS_SPACE_TENSOR = 0,
    NS_SPACE_STATE = 1, /* The state with which the pass began. */
    NS_SPACE_IMAGE = 2  /* Read only. */
} ns_space;

typedef enum { NS_PASS_NEXT = 0, NS_PASS_RESET_STATE = 1 } ns_pass_start;

enum {
    NS_EXECUTE_TENSORS = 1,
    NS_EXECUTE_DIGESTS = 2,
    NS_EXECUTE_TICKS = 4,
    /* Reaching the last node does not complete the pass: for timing and for restoring. */
    NS_EXECUTE_UNCOUNTED = 8
};

typedef enum {
    NS_COUNTER_TIME = 0,
    NS_COUNTER_CYCLES = 1,
    /* As a clock, this is an emulator's: its time is virtual. */
    NS_COUNTER_INSTRUCTIONS = 2,
    NS_COUNTER_EVENTS = 3 /* Anything else. Unlike a clock, it is allowed to stand still. */
} ns_counter_kind;

#endif
