// Operands relative to code that lies far from the translated code.
#include "check.h"

extern char piece[], piece_end[];
__asm__(".intel_syntax noprefix\npiece: mov ah, [rip + 1f]; movzx eax, ah; add eax, [rip + 2f]; lea rsi, [rip + 2f];"
        "add eax, [rsi]; cmp dword ptr [rip + 2f], 10; jne 3f; push [rip + 2f]; pop rdx; add eax, edx; 3: ret;"
        "1: .byte 5; 2: .quad 10; piece_end:\n.att_syntax");

int main(void) {
    for (uintptr_t at = 0x10000000; at < 1ul << 46; at <<= 6) {
        char *code = mmap((void *)at, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(code, piece, piece_end - piece);
        CHECK(mprotect(code, 4096, PROT_READ | PROT_EXEC) == 0 && ((int (*)(void))code)() == 35);
    }
}
