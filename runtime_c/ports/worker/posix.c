#define _DEFAULT_SOURCE
#define _DARWIN_C_SOURCE

#include "system.h"

#ifndef _WIN32

#include <dlfcn.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static uint64_t read_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

static uint64_t monotonic_ns(void) {
#ifdef __APPLE__
    return read_ns(CLOCK_UPTIME_RAW); /* There, CLOCK_MONOTONIC steps in whole microseconds. */
#else
    return read_ns(CLOCK_MONOTONIC);
#endif
}

static uint64_t cpu_ns(void) {
    return read_ns(CLOCK_PROCESS_CPUTIME_ID);
}

static uint64_t page_faults(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (uint64_t)usage.ru_minflt + (uint64_t)usage.ru_majflt;
}

const ns_counter ns_system_counters[] = {
    {"monotonic", monotonic_ns, 1000000000u, 64, NS_COUNTER_TIME},
    {"cpu-ns", cpu_ns, 1000000000u, 64, NS_COUNTER_TIME},
    {"page-faults", page_faults, 0, 64, NS_COUNTER_EVENTS},
};
const uint32_t ns_system_counter_count = sizeof ns_system_counters / sizeof *ns_system_counters;

size_t ns_system_send(intptr_t stream, const void *data, size_t bytes) {
    ssize_t sent;
    do {
        sent = write((int)stream, data, bytes);
    } while (sent < 0 && errno == EINTR);
    return sent > 0 ? (size_t)sent : 0;
}

size_t ns_system_receive(intptr_t stream, void *buffer, size_t bytes) {
    ssize_t received;
    do {
        received = read((int)stream, buffer, bytes);
    } while (received < 0 && errno == EINTR);
    return received > 0 ? (size_t)received : 0;
}

void *ns_system_reserve(size_t bytes) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t usable = (bytes / page + 1) * page;
    uint8_t *block = mmap(NULL, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED || mprotect(block + page, usable, PROT_READ | PROT_WRITE) != 0) {
        return NULL;
    }
#ifdef MADV_HUGEPAGE
    madvise(block + page, usable, MADV_HUGEPAGE); /* This is only a hint, to reduce TLB misses. */
#endif
    return block + page;
}

const void *ns_system_look_up(const char *library, const char *symbol, const char **why) {
    void *loaded = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    const void *found = loaded ? dlsym(loaded, symbol) : NULL;
    *why = found ? NULL : dlerror();
    return found;
}

#endif
