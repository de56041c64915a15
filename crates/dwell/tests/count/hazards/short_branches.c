// The branches that have only a short form.
#include "check.h"

ASM(loops, "mov rcx, rdi; xor eax, eax; jrcxz 2f; 1: add rax, rcx; loop 1b; 2: ret");
ASM(until_equal, "mov ecx, 100; xor eax, eax; 1: inc eax; cmp rax, rdi; loopne 1b; jecxz 2f; ret; 2: neg rax; ret");

int main(void) { CHECK(loops(0) == 0 && loops(10) == 55 && until_equal(7) == 7 && until_equal(200) == -100); }
