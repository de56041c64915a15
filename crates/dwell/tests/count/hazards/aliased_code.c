// Code is changed through a second mapping of the same memory.
#include "check.h"

int main(void) {
    int file = memfd_create("code", 0);
    CHECK(ftruncate(file, 4096) == 0);
    void *writable = mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, file, 0);
    int (*function)(void) = mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_SHARED, file, 0);
    for (int value = 0; value < 20; value++) write_constant(writable, value), CHECK(function() == value);
}
