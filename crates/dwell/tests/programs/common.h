// Shared by the test programs. Each takes the name of a case, and prints what it measured as `name value`.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// Keeps a function out of line and under its own name.
#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif
#define NO_TAIL_CALL() __asm__ volatile("")
#define CHECK(condition) \
    do { \
        if (!(condition)) { \
            fprintf(stderr, "line %d: %s (errno %d)\n", __LINE__, #condition, errno); \
            exit(99); \
        } \
    } while (0)
#define CASE(name) if (argc > 1 && !strcmp(argv[1], name))

static inline double seconds(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static inline double now(void) { return seconds(CLOCK_MONOTONIC); }

static inline __attribute__((always_inline)) void churn(int rounds) {
    for (int round = 0; round < rounds; round++) __asm__ volatile("imul %%eax, %%eax" ::: "eax");
}

// Repeats a statement for this much CPU time, however busy the machine is. Reading the CPU clock invites
// the scheduler to switch, which real programs seldom do, so in between the wall clock serves.
#define FOR_CPU_TIME(time) \
    for (double end = seconds(CLOCK_THREAD_CPUTIME_ID) + (time), left; (left = end - seconds(CLOCK_THREAD_CPUTIME_ID)) > 0;) \
        for (double until = now() + left; now() < until;)

static inline __attribute__((always_inline)) void burn(double time) { FOR_CPU_TIME(time) churn(20000); }

static inline void nap(double time) {
    struct timespec length = {(time_t)time, (long)((time - (time_t)time) * 1e9)};
    CHECK(nanosleep(&length, NULL) == 0);
}

static inline pthread_t start(void *(*function)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, function, argument) == 0);
    return thread;
}
