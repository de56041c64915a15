// The unwinder sees the program's own frames, also through a signal handler.
#include "check.h"

#include <execinfo.h>

static void count_frames(int signal, siginfo_t *info, void *context) {
    void *frames[50];
    printf("%d\n", backtrace(frames, 50));
}

OPAQUE static int descend(int depth) { return depth ? descend(depth - 1) * 3 % 7 : raise(SIGUSR1); }

int main(void) {
    on(SIGUSR1, count_frames, 0);
    return descend(5);
}
