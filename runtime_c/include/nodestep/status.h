/* What every call of the runtime returns. The numbers travel on the wire and never change. */
#ifndef NODESTEP_STATUS_H
#define NODESTEP_STATUS_H

typedef enum {
    NS_OK = 0,
    /* Not a failure: write the tensor named by the session's `fault`, then repeat the call. */
    NS_NEEDS_TENSOR = 1,
    /* The platform's `before_node` asked to stop. The cursor is where the work stopped. */
    NS_CANCELLED = 2,
    NS_STOPPED = 3, /* Not a failure: a watchpoint stopped the pass at the cursor. */

    NS_ERR_ARGUMENT = 10,    /* An index, offset or size is out of range. */
    NS_ERR_STALE = 11,       /* The tensor does not hold its value at this cursor. */
    NS_ERR_SHARED = 12,      /* The alias's bytes are read later under another name. */
    NS_ERR_READ_ONLY = 13,   /* The tensor cannot be written, or not now. */
    NS_ERR_NOT_OPEN = 14,    /* No image has been opened. */
    NS_ERR_UNSUPPORTED = 15, /* This build lacks the command or the counter. */
    /* A debug session holds the arena, and the call did nothing. Try again later. */
    NS_ERR_ARENA_BUSY = 16,
    /* A debug session has ended, and the model's state is back at its first. Repeat the call. */
    NS_ERR_STATE_LOST = 17,

    NS_ERR_IMAGE_FORMAT = 20,   /* Not an image, truncated, or inconsistent. */
    NS_ERR_IMAGE_VERSION = 21,  /* Written in a later format. */
    NS_ERR_IMAGE_CHECKSUM = 22, /* The image's tables are damaged. */
    NS_ERR_WEIGHT_DAMAGED = 23, /* A constant does not match its checksum. */
    NS_ERR_ALIGNMENT = 24,      /* The image or the arena is not aligned as the image asks. */
    NS_ERR_ARENA_SIZE = 25,     /* The arena is smaller than the image asks. */
    NS_ERR_KERNEL_MISSING = 26, /* The image names a kernel that was not given. */
    NS_ERR_KERNEL_REFUSED = 27, /* A kernel's `check` refused its node. */

    NS_ERR_NODE_FAILED = 30, /* A kernel's `run` failed. */
    NS_ERR_CLOCK_STUCK = 31, /* The clock does not advance, so nothing can be timed. */
    /* A kernel overwrote the runtime's part of the arena. The session is as ns_open left it. */
    NS_ERR_SESSION_DAMAGED = 32
} ns_status;

#endif
