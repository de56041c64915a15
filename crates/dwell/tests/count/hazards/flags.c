// Flags survive every kind of transfer, and a second branch on the same comparison.
#include "check.h"

ASM(keep, "ret");
ASM(across, "cmp rdi, 5; call keep; lea rax, [rip + 1f]; jmp rax; 1: lea rax, [rip + keep]; call rax; jmp 2f;"
            "2: mov eax, 0; je 3f; mov eax, 1; jl 3f; mov eax, 2; 3: ret");
ASM(carry, "stc; mov ecx, 3; 1: call keep; loop 1b; mov eax, 0; adc rax, rdi; ret");

int main(void) {
    for (int round = 0; round < 5000; round++)
        CHECK(across(5) == 0 && across(4) == 1 && across(6) == 2 && carry(round) == round + 1);
}
