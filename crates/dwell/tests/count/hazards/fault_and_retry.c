// A handler sees the faulting instruction and its registers, repairs the cause, and returns to it.
#include "check.h"

extern char faulting[];
ASM(store, "mov eax, 11; mov ecx, 22; mov r15d, r15d; cmp eax, ecx; .globl faulting; faulting: mov [rdi], rax; adc rax, rcx; ret");
static char *page;
static int faults;

static void repair(int signal, siginfo_t *info, void *context) {
    if (faults++ == 0) {
        CHECK(REGISTER(context, RIP) == (long)faulting && REGISTER(context, RAX) == 11 && REGISTER(context, RCX) == 22);
        CHECK(info->si_addr == page && info->si_code == SEGV_ACCERR && (REGISTER(context, ERR) & 2));
    }
    mprotect((void *)((uintptr_t)info->si_addr & -4096), 4096, PROT_READ | PROT_WRITE);
}

int main(void) {
    char *target = page = pages(4, PROT_READ);
    size_t left = 4 * 4096;
    on(SIGSEGV, repair, 0);
    CHECK(store((long)page) == 34);
    __asm__ volatile("rep stosb" : "+D"(target), "+c"(left) : "a"(9) : "memory");
    CHECK(faults == 4 && page[4 * 4096 - 1] == 9);
}
