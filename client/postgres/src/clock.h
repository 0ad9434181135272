// Clocks, in nanoseconds. Linux serves these without a system call.
#pragma once

#include <sys/time.h>
#include <time.h>

#define MILLISECOND INT64CONST(1000000)
#define SECOND (1000 * MILLISECOND)

static inline int64 clock_read(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static inline int64 clock_monotonic(void) {
    return clock_read(CLOCK_MONOTONIC);
}

// Up to 10 ms behind, and several times cheaper.
static inline int64 clock_coarse(void) {
#ifdef CLOCK_MONOTONIC_COARSE
    return clock_read(CLOCK_MONOTONIC_COARSE);
#else
    return clock_monotonic();
#endif
}

// Since 1970, in whole microseconds. The server stamps its messages by this call, and so keeps it
// in the caches.
static inline int64 clock_wall(void) {
    struct timeval now;
    gettimeofday(&now, NULL);
    return now.tv_sec * SECOND + now.tv_usec * 1000;
}
