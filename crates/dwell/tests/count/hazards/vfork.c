// The child of vfork shares memory and not signal actions, and posix_spawn reports its failure.
#include "check.h"

#include <spawn.h>

static volatile int shared, handled;

static void note(int signal, siginfo_t *info, void *context) { handled = 1; }

int main(void) {
    char *arguments[] = {"sh", "-c", "exit 6", NULL};
    on(SIGUSR1, note, 0);
    pid_t child = vfork();
    if (child == 0) {
        shared = 1;
        signal(SIGUSR1, SIG_DFL);
        _exit(3);
    }
    CHECK(shared == 1 && status_of(child) == 3 && raise(SIGUSR1) == 0 && handled);
    CHECK(posix_spawn(&child, "/no/such/program", NULL, NULL, arguments, environ) == ENOENT);
    CHECK(posix_spawn(&child, "/bin/sh", NULL, NULL, arguments, environ) == 0 && status_of(child) == 6);
}
