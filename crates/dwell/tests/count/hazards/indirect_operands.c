// Indirect transfers whose operands use the registers that the translator borrows.
#include "check.h"

ASM(seven, "mov eax, 7; ret");
ASM(through, "mov rax, rdi; xor ecx, ecx; call [rax + rcx * 8]; mov rdx, rax; mov rcx, [rdi]; call rcx; add rdx, rax;"
             "push [rdi]; call [rsp]; pop rcx; add rax, rdx; ret");
ASM(sum_kept, "mov eax, 3; mov ecx, 4; lea rdx, [rip + 1f]; jmp rdx; 1: add rax, rcx; ret");
__thread long (*local)(long) = seven;
ASM(thread_local_call, "jmp qword ptr fs:[local@tpoff]");

int main(void) {
    long (*slot)(long) = seven;
    CHECK(through((long)&slot) == 21 && sum_kept(0) == 7 && thread_local_call(0) == 7);
}
