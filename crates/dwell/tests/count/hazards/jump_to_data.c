// A call to memory that is not code faults there.
#include "check.h"

static void come_back(int signal, siginfo_t *info, void *context) {
    printf("%d %d\n", info->si_code, (long)info->si_addr == REGISTER(context, RIP));
    REGISTER(context, RIP) = *(long *)REGISTER(context, RSP);
    REGISTER(context, RSP) += 8;
}

int main(void) {
    void (*volatile targets[])(void) = {NULL, pages(1, PROT_READ)};
    on(SIGSEGV, come_back, 0);
    targets[0]();
    targets[1]();
}
