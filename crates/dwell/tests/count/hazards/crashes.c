// Each way to die gives its own status.
#include "check.h"

static void ignore(int signal, siginfo_t *info, void *context) {}

static void die(int way) {
    sigset_t all;
    sigfillset(&all);
    if (way == 0) *(volatile int *)8 = 0;
    if (way == 1) abort();
    if (way == 2) __builtin_trap();
    if (way == 3) __asm__ volatile("int3");
    if (way == 4) raise(SIGTERM);
    if (way == 5) raise(SIGSEGV);
    if (way == 6) raise(SIGKILL);
    on(SIGSEGV, ignore, 0);
    if (way == 7) sigprocmask(SIG_SETMASK, &all, NULL);
    if (way == 8) __asm__ volatile("mov $8, %rsp");
    *(volatile int *)8 = 0;
}

int main(void) {
    for (int way = 0; way <= 8; way++) {
        pid_t child = fork();
        if (child == 0) die(way);
        dprintf(1, "%d\n", status_of(child));
    }
}
