// The heap grows, shrinks, and comes back empty.
#include "check.h"

int main(void) {
    char *start = sbrk(1 << 20);
    start[999999] = 1;
    CHECK(brk(start) == 0 && sbrk(1 << 20) == start && start[999999] == 0);
    CHECK(sbrk(1l << 50) == (void *)-1);
}
