// The widest vector registers survive system calls, new code and signal handlers that use them.
// flags: -march=native -mprefer-vector-width=512
#include "check.h"

typedef long Wide __attribute__((vector_size(64)));
static volatile int handled;

static void clobber(int signal, siginfo_t *info, void *context) {
    static volatile Wide junk;
    static char bytes[999];
    junk = junk * junk + 3;
    memset(bytes, handled++, sizeof bytes - signal);
}

int main(void) {
    on(SIGALRM, clobber, SA_RESTART);
    alarm_every(500);
    Wide sum = {0}, step = {1, 2, 3, 4, 5, 6, 7, 8};
    long rounds = 0, result;
    for (; handled < 50; rounds++) {
        sum += step;
        if (rounds % 999 == 0) __asm__ volatile("syscall" : "=a"(result) : "a"(SYS_getpid) : "rcx", "r11");
    }
    for (int lane = 0; lane < 8; lane++) CHECK(sum[lane] == rounds * (lane + 1));
}
