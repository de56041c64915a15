// Masks, queued values, sigsuspend and one-shot handlers.
#include "check.h"

static void show(int signal, siginfo_t *info, void *context) {
    sigset_t now;
    sigprocmask(SIG_BLOCK, NULL, &now);
    printf("%d %d %d\n", signal, info->si_value.sival_int, sigismember(&now, signal));
}

int main(void) {
    sigset_t all, none, pending;
    sigfillset(&all);
    sigemptyset(&none);
    on(SIGRTMIN, show, 0);
    on(SIGUSR1, show, SA_RESETHAND | SA_NODEFER);
    sigprocmask(SIG_SETMASK, &all, NULL);
    for (int value = 1; value <= 20; value++) sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = value});
    CHECK(sigpending(&pending) == 0 && sigismember(&pending, SIGRTMIN));
    CHECK(sigsuspend(&none) == -1 && errno == EINTR);
    puts("suspended once");
    sigprocmask(SIG_SETMASK, &none, &pending);
    CHECK(sigismember(&pending, SIGSEGV));
    sigqueue(getpid(), SIGUSR1, (union sigval){.sival_int = 7});
    CHECK(signal(SIGUSR1, SIG_DFL) == SIG_DFL);
}
