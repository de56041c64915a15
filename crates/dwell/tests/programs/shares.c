// Workloads that time their own phases, so that the true shares are known.
#include "common.h"
#include <sys/mman.h>
#include <sys/random.h>

static double length = 0.4;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int channel[2], back[2];
static char buffer[4 << 20];

#define TIMED(phase) \
    do { \
        double begin = now(); \
        phase(); \
        printf(#phase " %f\n", now() - begin); \
    } while (0)

FRAME void compute(void) { burn(length); }

FRAME void in_kernel(void) {
    for (double end = now() + length; now() < end;) CHECK(getrandom(buffer, sizeof buffer, 0) == sizeof buffer);
}

FRAME void sleep_long(void) { nap(length); NO_TAIL_CALL(); }

FRAME void sleep_short(void) {
    for (double end = now() + length; now() < end;) nap(200e-6);
}

// Its turns start just after each of the kernel's ticks, and end long before the next.
FRAME void after_each_tick(void (*work)(void)) {
    struct timespec tick, due;
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    double before = seconds(CLOCK_MONOTONIC_COARSE);
    while (seconds(CLOCK_MONOTONIC_COARSE) == before) {}
    for (double start = now() + 100e-6, next = start; next < start + length; work()) {
        next += tick.tv_nsec / 1e9;
        due = (struct timespec){(time_t)next, (long)((next - (time_t)next) * 1e9)};
        CHECK(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL) == 0);
    }
}

FRAME void in_user_space(void) {
    for (double end = now() + 300e-6; now() < end;) churn(2000);
}

FRAME void in_system_calls(void) {
    for (double end = now() + 300e-6; now() < end;) CHECK(getrandom(buffer, 16 << 10, 0) == 16 << 10);
}

FRAME void half_and_half(void) { in_user_space(), in_system_calls(); NO_TAIL_CALL(); }

FRAME void watch_own_clock(void) {
    while (seconds(CLOCK_THREAD_CPUTIME_ID) < length) churn(2000);
}

FRAME void wait_for_lock(void) {
    CHECK(write(back[1], "", 1) == 1);
    pthread_mutex_lock(&lock);
    NO_TAIL_CALL();
}

FRAME void read_pipe(void) { CHECK(read(channel[0], buffer, 1) == 1); }

static void *partner(void *unused) {
    char byte;
    pthread_mutex_lock(&lock);
    CHECK(write(channel[1], "", 1) == 1 && read(back[0], &byte, 1) == 1);
    nap(length);
    pthread_mutex_unlock(&lock);
    nap(length);
    CHECK(write(channel[1], "", 1) == 1);
    return unused;
}

FRAME void *left(void *unused) { burn(length); return unused; }
FRAME void *right(void *unused) { burn(length); return unused; }
FRAME void *brief(void *sum) {
    double begin = seconds(CLOCK_THREAD_CPUTIME_ID);
    burn(300e-6);
    *(double *)sum += seconds(CLOCK_THREAD_CPUTIME_ID) - begin;
    return NULL;
}
FRAME void *idle(void *unused) { pause(); return unused; }

FRAME void *pong(void *unused) {
    for (char byte; read(channel[0], &byte, 1) == 1;) CHECK(write(back[1], &byte, 1) == 1);
    return unused;
}

FRAME void ping(int rounds) {
    for (char byte; rounds--;) CHECK(write(channel[1], "", 1) == 1 && read(back[0], &byte, 1) == 1);
}

FRAME void touch_pages(long count) {
    char *pages = mmap(NULL, count << 12, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, count << 12, MADV_NOHUGEPAGE);
    for (long page = 0; page < count; page++) pages[page << 12] = 1;
}

static void tell_dwell(int signal) {
    CHECK(kill(atoi(getenv("DWELL_PID")), signal) == 0);
    nap(0.1);
}

int main(int argc, char **argv) {
    if (argc > 2) length = atof(argv[2]);
    CHECK(pipe(channel) == 0 && pipe(back) == 0);
    CASE("phases") {
        pthread_setname_np(start(partner, NULL), "partner");
        CHECK(read(channel[0], buffer, 1) == 1);
        TIMED(compute);
        TIMED(in_kernel);
        TIMED(sleep_long);
        TIMED(sleep_short);
        TIMED(wait_for_lock);
        TIMED(read_pipe);
    }
    CASE("compute") compute();
    CASE("between-ticks") {
        after_each_tick(half_and_half);
        length = 0.05;
        in_kernel();
    }
    CASE("own-clock") watch_own_clock();
    CASE("fixed-work") churn(1000000000);
    CASE("pair") {
        pthread_t thread = start(left, NULL);
        right(NULL);
        pthread_join(thread, NULL);
    }
    CASE("brief") {
        compute();
        // A slow processor overshoots each 300 µs, so the threads go on until they have had as much time.
        for (double sum = 0; sum < length;) pthread_join(start(brief, &sum), NULL);
    }
    CASE("pool") {
        for (int count = atoi(argv[3]); count--;) start(idle, NULL);
        if (argc > 4) sleep_long(); else compute();
    }
    CASE("ping-pong") {
        double begin = now();
        start(pong, NULL);
        ping(atoi(argv[2]));
        printf("ping %f\n", now() - begin);
    }
    CASE("faults") {
        touch_pages(atoi(argv[2]));
        for (int count = 0; count < 500; count++) nap(100e-6);
    }
    CASE("region") {
        left(NULL);
        tell_dwell(SIGUSR1);
        compute();
        tell_dwell(SIGUSR2);
        right(NULL);
    }
    // Waits for a line, and then works in a new thread and a new process until its input ends.
    CASE("service") {
        CHECK(write(1, "ready\n", 6) == 6 && read(0, buffer, 1) == 1);
        if (fork() == 0) _exit(right(NULL) != NULL);
        pthread_join(start(left, NULL), NULL);
        wait(NULL);
        compute();
        CHECK(write(1, "done\n", 5) == 5 && read(0, buffer, 1) == 0);
    }
    return 0;
}
