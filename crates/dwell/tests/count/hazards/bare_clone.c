// A process made by clone, on a stack of its own.
#include "check.h"

#include <sched.h>

static volatile int value;

static int child(void *argument) { return value = 5; }

int main(void) {
    char *stack = pages(16, PROT_READ | PROT_WRITE);
    CHECK(status_of(clone(child, stack + 65536, SIGCHLD, NULL)) == 5 && value == 0);
    CHECK(status_of(clone(child, stack + 65536, SIGCHLD | CLONE_VM, NULL)) == 5 && value == 5);
}
