// System calls that the translator answers report bad arguments as the kernel does.
#include "check.h"

static void show(long result) { printf("%ld %d\n", result, result < 0 ? errno : 0); }

int main(void) {
    long action[4] = {0};
    stack_t tiny = {.ss_sp = action, .ss_size = 10};
    show(syscall(SYS_rt_sigaction, SIGUSR1, 8, 0, 8));
    show(syscall(SYS_rt_sigaction, SIGKILL, action, 0, 8));
    show(syscall(SYS_rt_sigaction, 65, 0, action, 8));
    show(syscall(SYS_rt_sigprocmask, SIG_BLOCK, 8, 0, 8));
    show(syscall(SYS_rt_sigprocmask, 9, action, 0, 8));
    show(syscall(SYS_sigaltstack, 8, 0));
    show(syscall(SYS_sigaltstack, &tiny, 0));
    show(syscall(SYS_execve, 8, 0, 0));
    show(syscall(SYS_execve, "/bin/sh", 8, 0));
    show(syscall(SYS_open, 8, 0));
    show(syscall(SYS_readlink, "/proc/self/exe", 8, 100));
    show(syscall(9999));
}
