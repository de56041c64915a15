// Known numbers of calls, a cycle, and known allocations.
#include <stdlib.h>
#include <time.h>

static volatile unsigned long sink;

// Long enough for some of gprof's ticks, on any machine.
void spin(void) {
    for (clock_t end = clock() + CLOCKS_PER_SEC / 20; clock() < end;)
        for (int round = 0; round < 1000000; round++) sink += round;
}

void odd(int depth);
void even(int depth) { depth ? odd(depth - 1) : spin(); }
void odd(int depth) { even(depth - 1); }

void *grab(size_t size) { return malloc(size); }
void *small(void) { return grab(100000); }
void *large(void) { return grab(300000); }

int main(int count, char **arguments) {
    (void)arguments;
    void *first = small(), *second = large();
    free(first);
    free(second);
    if (count > 1) return 0;
    for (int call = 0; call < 3; call++) spin();
    even(6);
}
