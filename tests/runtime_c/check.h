#ifndef NODESTEP_TESTS_CHECK_H
#define NODESTEP_TESTS_CHECK_H

#include <stdio.h>
#include <stdlib.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define CHECK(condition) check_equal(!!(condition), 1, #condition, __FILE__, __LINE__)
#define CHECK_EQ(actual, expected)                                                                 \
    check_equal((long long)(actual), (long long)(expected), #actual, __FILE__, __LINE__)
#define CHECK_OK(call) CHECK_EQ(call, NS_OK)

static inline void check_equal(long long actual, long long expected, const char *text,
                               const char *file, int line) {
    if (actual != expected) {
        fprintf(stderr, "%s:%d: %s is %lld, not %lld\n", file, line, text, actual, expected);
        exit(1);
    }
}

#endif
