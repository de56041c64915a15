// A stack overflow is handled on the alternate stack, and left by siglongjmp.
#include "check.h"

static sigjmp_buf escape;
static stack_t alternate = {.ss_size = 16 * 4096};

static void overflowed(int signal, siginfo_t *info, void *context) {
    stack_t now;
    CHECK(sigaltstack(NULL, &now) == 0 && now.ss_flags == SS_ONSTACK && sigaltstack(&alternate, NULL) == -1);
    CHECK((uintptr_t)&now - (uintptr_t)alternate.ss_sp < alternate.ss_size);
    siglongjmp(escape, 1);
}

ASM(descend, "sub rsp, 248; call descend");

static void *overflow_twice(void *argument) {
    alternate.ss_sp = pages(16, PROT_READ | PROT_WRITE);
    CHECK(sigaltstack(&alternate, NULL) == 0);
    for (volatile int round = 0; round < 2; round++)
        if (!sigsetjmp(escape, 1)) descend(0);
    return NULL;
}

int main(void) {
    pthread_t thread;
    on(SIGSEGV, overflowed, SA_ONSTACK);
    pthread_create(&thread, NULL, overflow_twice, NULL);
    return pthread_join(thread, NULL);
}
