// The translator keeps a value of its own in r11. The program's must survive whatever comes in between.
#include "check.h"

ASM(nothing, "ret");
ASM(answer, "mov eax, 42; ret");
ASM(across_calls, "mov r11, rdi; call nothing; lea rax, [rip + nothing]; call rax; jmp 1f; 1: mov rax, r11; ret");
ASM(as_target, "mov r11, rdi; call r11; push rdi; mov r11, rsp; call [r11]; pop r11; jmp r11");
ASM(as_index, "mov r11d, 1; mov rax, [rdi + 8 * r11]; ret");
ASM(across_strings, "mov r11, rdi; lea rdi, [rsp - 64]; mov ecx, 64; rep stosb; mov rax, r11; ret");
// The first fault comes in a block that does not name r11, and the second in one that does.
ASM(across_faults, "mov r11, rdi; jmp 1f; 1: mov eax, [0]; jmp 2f; 2: inc r11; mov eax, [0]; mov rax, r11; ret");
ASM(across_signals, "xor r11d, r11d; 1: inc r11; call nothing; dec rdi; jnz 1b; mov rax, r11; ret");

static void skip(int signal, siginfo_t *info, void *context) {
    REGISTER(context, RIP) += 7;
    REGISTER(context, R11) *= 10;
}

static void ignore(int signal, siginfo_t *info, void *context) { __asm__ volatile("xor %%r11d, %%r11d" ::: "r11"); }

int main(void) {
    CHECK(across_calls(7) == 7 && across_strings(8) == 8);
    CHECK(as_target((long)answer) == 42 && as_index((long)(long[]){1, 2}) == 2);
    on(SIGSEGV, skip, 0);
    CHECK(across_faults(3) == 310);
    on(SIGALRM, ignore, 0);
    alarm_every(500);
    CHECK(across_signals(3000000) == 3000000);
}
