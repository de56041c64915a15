// The clocks of the vdso agree with the kernel's.
#include "check.h"

#include <sched.h>

int main(void) {
    struct timespec before, kernel, after;
    clock_gettime(CLOCK_MONOTONIC, &before);
    syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &kernel);
    clock_gettime(CLOCK_MONOTONIC, &after);
    CHECK(before.tv_sec <= kernel.tv_sec && kernel.tv_sec <= after.tv_sec && time(NULL) > 0 && sched_getcpu() >= 0);
}
