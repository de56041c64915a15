// Code runs on the stack, as the trampolines of nested functions do.
// flags: -z execstack
#include "check.h"

OPAQUE static int run(int value) {
    char code[6];
    write_constant(code, value);
    __asm__ volatile("" : : "r"(code) : "memory");
    return ((int (*)(void))code)() + 1;
}

int main(void) { CHECK(run(1) == 2 && run(5) == 6); }
