// A blocked call fails with EINTR, or goes on under SA_RESTART.
#include "check.h"

static int ends[2];
static volatile int left;

static void tick(int signal, siginfo_t *info, void *context) {
    if (--left == 0) CHECK(write(ends[1], "x", 1) == 1);
}

int main(void) {
    char byte;
    CHECK(pipe(ends) == 0);
    on(SIGALRM, tick, 0);
    alarm_every(2000);
    CHECK(read(ends[0], &byte, 1) == -1 && errno == EINTR);
    on(SIGALRM, tick, SA_RESTART);
    left = 5;
    CHECK(read(ends[0], &byte, 1) == 1 && byte == 'x');
}
