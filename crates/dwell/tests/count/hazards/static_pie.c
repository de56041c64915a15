// A static program that relocates itself.
// flags: -static-pie
#include "check.h"

#include <link.h>

extern char __ehdr_start[];

int main(void) { CHECK((uintptr_t)__ehdr_start > 1ul << 32 && puts("relocated") > 0); }
