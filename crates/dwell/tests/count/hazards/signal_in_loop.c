// A signal reaches a loop that makes no call, with its registers and flags whole.
#include "check.h"

volatile int handled;
ASM(spin, "xor eax, eax; xor ecx, ecx; 1: add rax, 3; lea rcx, [rcx + 3]; lea rdx, [rip + 2f]; cmp rax, rcx; jmp rdx;"
          "2: jne 3f; cmp dword ptr [rip + handled], 200; jl 1b; 3: sub rax, rcx; ret");

static void note(int signal, siginfo_t *info, void *context) { handled += info->si_signo == SIGALRM; }

int main(void) {
    on(SIGALRM, note, 0);
    alarm_every(300);
    CHECK(spin(0) == 0 && handled >= 200);
}
