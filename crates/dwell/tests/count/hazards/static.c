// A static program.
// flags: -static
#include "check.h"

static __thread int local = 5;

int main(int count, char **arguments) {
    struct timespec now;
    CHECK(clock_gettime(CLOCK_MONOTONIC, &now) == 0 && malloc(100));
    printf("%s %d %d\n", arguments[0], count, local);
}
