// What a leaf keeps below its stack pointer is left alone.
#include "check.h"

ASM(leaf, "mov [rsp - 8], rdi; mov [rsp - 128], rdi; lea rax, [rip + 1f]; jmp rax;"
          "1: mov eax, 39; syscall; mov rax, [rsp - 8]; add rax, [rsp - 128]; ret");

static void ignore(int signal, siginfo_t *info, void *context) {}

int main(void) {
    on(SIGALRM, ignore, SA_RESTART);
    alarm_every(500);
    for (long round = 0; round < 30000; round++) CHECK(leaf(round) == 2 * round);
}
