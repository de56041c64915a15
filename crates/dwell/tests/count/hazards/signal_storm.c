// No queued signal is lost among threads that make system calls.
#include "check.h"

static _Atomic int handled, done;

static void note(int signal, siginfo_t *info, void *context) { handled++; }

static void *busy(void *argument) {
    sigset_t set;
    sigfillset(&set);
    while (!done) pthread_sigmask(SIG_BLOCK, &set, NULL), pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    return NULL;
}

int main(void) {
    pthread_t threads[2];
    on(SIGRTMIN, note, SA_RESTART);
    for (int index = 0; index < 2; index++) pthread_create(&threads[index], NULL, busy, NULL);
    for (int sent = 0; sent < 3000;) sent += pthread_kill(threads[sent % 2], SIGRTMIN) == 0;
    while (handled < 3000) usleep(1000);
    done = 1;
    for (int index = 0; index < 2; index++) pthread_join(threads[index], NULL);
    CHECK(handled == 3000);
}
