// Code that reads, replaces or makes up its return address.
#include "check.h"

ASM(where, "call 1f; 1: pop rax; ret");
ASM(skip, "add qword ptr [rsp], 5; ret");
ASM(skipper, "mov eax, 1; call skip; mov eax, 2; ret");
ASM(push_and_return, "lea rax, [rip + 1f]; push rax; ret; ud2; 1: mov rax, rdi; ret");
ASM(pops, "mov rax, [rsp + 8]; ret 8");
ASM(pusher, "push rdi; call pops; ret");

int main(void) { CHECK(where(0) == (long)where + 5 && skipper(0) == 1 && push_and_return(9) == 9 && pusher(7) == 7); }
