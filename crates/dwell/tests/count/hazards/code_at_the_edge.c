// Code ends at an unmapped page, and an instruction lies across two mappings.
#include "check.h"

int main(void) {
    char *code = pages(3, RWX);
    write_constant(code + 4096 - 3, 5);
    write_constant(code + 8192 - 6, 6);
    CHECK(mprotect(code, 4096, PROT_READ | PROT_EXEC) == 0 && munmap(code + 8192, 4096) == 0);
    CHECK(((int (*)(void))(code + 4096 - 3))() == 5 && ((int (*)(void))(code + 8192 - 6))() == 6);
}
