// String instructions, forwards and backwards, and with nothing to do.
#include "check.h"

int main(void) {
    char from[300], to[300] = {0}, *source = from + 299, *target = to + 299;
    size_t left = 300;
    for (int index = 0; index < 300; index++) from[index] = index % 100 + 1;
    __asm__ volatile("std; rep movsb; cld; rep movsb" : "+S"(source), "+D"(target), "+c"(left) : : "memory");
    CHECK(left == 0 && memcmp(from, to, 300) == 0);
    target = to, left = 300;
    __asm__ volatile("repne scasb" : "+D"(target), "+c"(left) : "a"(42) : "memory", "cc");
    CHECK(target == to + 42 && left == 258);
}
