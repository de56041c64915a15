// Code changes its own next instruction.
#include "check.h"

extern char piece[], piece_end[];
__asm__(".intel_syntax noprefix\npiece: mov [rip + 1f + 1], edi; 1: mov eax, 0; ret; piece_end:\n.att_syntax");

int main(void) {
    int (*function)(int) = memcpy(pages(1, RWX), piece, piece_end - piece);
    for (int value = 1; value < 50; value++) CHECK(function(value) == value);
}
