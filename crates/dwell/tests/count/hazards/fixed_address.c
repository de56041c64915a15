// A program at a fixed address, whose heap follows its data.
// flags: -no-pie
#include "check.h"

extern char end;

int main(void) { CHECK((uintptr_t)main < 1ul << 31 && (char *)sbrk(0) >= &end && (uintptr_t)sbrk(0) < 1ul << 32); }
