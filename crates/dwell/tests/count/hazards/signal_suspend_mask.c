// A handler that interrupts sigsuspend runs under that call's mask, so a second signal nests in it.
#include "check.h"

static void show(int signal, siginfo_t *info, void *context) {
    sigset_t now;
    sigprocmask(SIG_BLOCK, NULL, &now);
    printf("%d %d %d\n", signal, sigismember(&now, SIGHUP), sigismember(&((ucontext_t *)context)->uc_sigmask, SIGHUP));
}

int main(void) {
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    on(SIGUSR1, show, 0);
    on(SIGUSR2, show, 0);
    sigprocmask(SIG_SETMASK, &all, NULL);
    raise(SIGUSR1);
    raise(SIGUSR2);
    sigsuspend(&none);
}
