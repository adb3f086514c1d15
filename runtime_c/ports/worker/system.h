/* What the worker needs of the operating system. posix.c and windows.c each provide all of it. */
#ifndef NODESTEP_WORKER_SYSTEM_H
#define NODESTEP_WORKER_SYSTEM_H

#include <stddef.h>
#include <stdint.h>

#include "nodestep/session.h"

/* The first is a monotonic clock in nanoseconds. */
extern const ns_counter ns_system_counters[];
extern const uint32_t ns_system_counter_count;

/* Each waits until it can move some bytes, and returns how many: 0 if the stream has ended. */
size_t ns_system_send(intptr_t stream, const void *data, size_t bytes);
size_t ns_system_receive(intptr_t stream, void *buffer, size_t bytes);

/* The pages on either side stay inaccessible, so that a long overrun faults at once.
 * Returns NULL and sets errno if there is no room. */
void *ns_system_reserve(size_t bytes);

/* Loads a shared library and finds a symbol in it. Returns NULL and says `why` if it cannot. */
const void *ns_system_look_up(const char *library, const char *symbol, const char **why);

#endif
