// Code is changed while it is not executable, and is replaced by new and moved mappings.
#include "check.h"

static void *constant(void *code, int value) {
    CHECK(mprotect(code, 4096, PROT_READ | PROT_WRITE) == 0);
    write_constant(code, value);
    CHECK(mprotect(code, 4096, PROT_READ | PROT_EXEC) == 0 && ((int (*)(void))code)() == value);
    return code;
}

int main(void) {
    int (*function)(void) = constant(constant(pages(1, PROT_NONE), 1), 2);
    CHECK(mremap(constant(pages(1, PROT_NONE), 3), 4096, 4096, MREMAP_FIXED | MREMAP_MAYMOVE, function) == function);
    CHECK(function() == 3);
    CHECK(mmap(function, 4096, RWX, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == function);
    write_constant(function, 4);
    CHECK(function() == 4);
}
