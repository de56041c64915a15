// Handlers of other faults see their instruction, and move the program past it.
#include "check.h"

ASM(illegal, "ud2; ret");
ASM(divide, "xor ecx, ecx; div ecx; ret");
ASM(trap, "int3; nop; nop; ret");
ASM(privileged, "hlt; nop; ret");
ASM(load, "mov eax, [rdi]; ret");
ASM(call_through, "call [rdi]; ret");
static long start;

static void skip(int signal, siginfo_t *info, void *context) {
    printf("%d %d %lld %d\n", signal, info->si_code, REGISTER(context, RIP) - start, (long)info->si_addr == REGISTER(context, RIP));
    REGISTER(context, RIP) += 2;
    REGISTER(context, RAX) = 77;
}

int main(void) {
    char *beyond_the_file = mmap(NULL, 4096, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
    long (*functions[])(long) = {illegal, divide, trap, privileged, load, call_through};
    int signals[] = {SIGILL, SIGFPE, SIGTRAP, SIGSEGV, SIGBUS};
    for (int index = 0; index < 5; index++) on(signals[index], skip, 0);
    for (int index = 0; index < 6; index++) start = (long)functions[index], CHECK(functions[index]((long)beyond_the_file) == 77);
}
