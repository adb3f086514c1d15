#include "system.h"

#ifdef _WIN32

#include <errno.h>
#include <winsock2.h>

#include <psapi.h>

enum { PAGE_BYTES = 4096, MAX_TRANSFER_BYTES = 1 << 20 };

static uint64_t monotonic_ns(void) {
    LARGE_INTEGER now, rate;
    QueryPerformanceFrequency(&rate);
    QueryPerformanceCounter(&now);
    const uint64_t ticks = (uint64_t)now.QuadPart, hz = (uint64_t)rate.QuadPart;
    return ticks / hz * 1000000000u + ticks % hz * 1000000000u / hz;
}

static uint64_t page_faults(void) {
    PROCESS_MEMORY_COUNTERS usage = {0};
    GetProcessMemoryInfo(GetCurrentProcess(), &usage, sizeof usage);
    return usage.PageFaultCount;
}

/* There is no "cpu-ns", since Windows counts a process's time in steps of 16 ms. */
const ns_counter ns_system_counters[] = {
    {"monotonic", monotonic_ns, 1000000000u, 64, NS_COUNTER_TIME},
    {"page-faults", page_faults, 0, 32, NS_COUNTER_EVENTS},
};
const uint32_t ns_system_counter_count = sizeof ns_system_counters / sizeof *ns_system_counters;

static int at_once(size_t bytes) {
    return bytes < MAX_TRANSFER_BYTES ? (int)bytes : MAX_TRANSFER_BYTES;
}

size_t ns_system_send(intptr_t stream, const void *data, size_t bytes) {
    const int sent = send((SOCKET)stream, data, at_once(bytes), 0);
    return sent > 0 ? (size_t)sent : 0;
}

size_t ns_system_receive(intptr_t stream, void *buffer, size_t bytes) {
    const int received = recv((SOCKET)stream, buffer, at_once(bytes), 0);
    return received > 0 ? (size_t)received : 0;
}

void *ns_system_reserve(size_t bytes) {
    const size_t usable = (bytes / PAGE_BYTES + 1) * PAGE_BYTES;
    uint8_t *block = VirtualAlloc(NULL, usable + 2 * PAGE_BYTES, MEM_RESERVE, PAGE_NOACCESS);
    errno = ENOMEM;
    return block ? VirtualAlloc(block + PAGE_BYTES, usable, MEM_COMMIT, PAGE_READWRITE) : NULL;
}

const void *ns_system_look_up(const char *library, const char *symbol, const char **why) {
    (void)library;
    (void)symbol;
    *why = "the worker loads no libraries on Windows";
    return NULL;
}

#endif
