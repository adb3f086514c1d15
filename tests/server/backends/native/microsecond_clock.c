/* Preloaded, this rounds every clock down to whole microseconds, as some of macOS's are. */
#define _GNU_SOURCE

#include <dlfcn.h>
#include <time.h>

int clock_gettime(clockid_t clock, struct timespec *now) {
    static int (*exact)(clockid_t, struct timespec *);
    if (!exact) {
        *(void **)&exact = dlsym(RTLD_NEXT, "clock_gettime");
    }
    const int result = exact(clock, now);
    now->tv_nsec -= now->tv_nsec % 1000;
    return result;
}
