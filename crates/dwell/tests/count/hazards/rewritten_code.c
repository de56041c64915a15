// Code in writable memory is changed between calls, with no system call.
#include "check.h"

int main(void) {
    int (*function)(void) = pages(1, RWX);
    for (int value = 0; value < 300; value++) write_constant(function, value), CHECK(function() == value);
}
