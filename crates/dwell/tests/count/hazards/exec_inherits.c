// exec keeps the mask and ignored signals, takes any environment, and works from a descriptor.
#include "check.h"

int main(int count, char **arguments) {
    sigset_t set;
    if (count > 1) {
        sigprocmask(SIG_BLOCK, NULL, &set);
        CHECK(sigismember(&set, SIGUSR1) && !sigismember(&set, SIGUSR2));
        CHECK(signal(SIGHUP, SIG_DFL) == SIG_IGN && signal(SIGPIPE, SIG_DFL) == SIG_DFL && open("/dev/null", O_RDONLY) == 3);
        for (char **variable = environ; *variable; variable++) puts(*variable);
        return puts(arguments[0]) < 0;
    }
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    sigprocmask(SIG_SETMASK, &set, NULL);
    signal(SIGHUP, SIG_IGN);
    closefrom(3);
    char *words[] = {"renamed", "again", NULL}, *variables[] = {"LD_BIND_NOW=1", "~odd=", "no equals", NULL};
    CHECK(fexecve(open(arguments[0], O_RDONLY | O_CLOEXEC), words, variables) == 0);
}
