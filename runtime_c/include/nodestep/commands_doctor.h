/* The optional commands behind `nodestep doctor` and `--elf`, written as in nodestep/commands.h. */
#ifndef NODESTEP_COMMANDS_DOCTOR_H
#define NODESTEP_COMMANDS_DOCTOR_H

enum {
    NS_COMMAND_PING = 16, /* (; any bytes) -> CLOCK, if there is one */
    /* () -> MEMORY. Closes the session, and leaves noise in all of the agent's memory. */
    NS_COMMAND_TEST_MEMORY = 17,
    NS_COMMAND_READ_MEMORY = 18, /* (length) -> DATA, from the start of that memory */
    NS_COMMAND_HEADROOM = 19, /* (whether to paint it first) -> HEADROOM, if the port states it */
    /* (address of ns_command_digest_code, address, length) -> DIGEST of that memory, which has to
     * be readable */
    NS_COMMAND_DIGEST_CODE = 20
};

enum {
    NS_RECORD_CLOCK = 16,  /* (ticks low, ticks high) */
    NS_RECORD_MEMORY = 17, /* (offset of the first byte that failed, or the memory's size) */
    /* (its size, bytes untouched since it was painted, whether requests really run on it) */
    NS_RECORD_HEADROOM = 18
};

#endif
