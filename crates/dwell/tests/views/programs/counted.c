// Calls whose numbers are known: fib(20) makes 21,891, and each even(1000) makes 501 of even and 500 of odd.
#include <pthread.h>

#define APART __attribute__((noinline, noclone))

static volatile long sink;

APART long fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }

APART int odd(int n);
APART int even(int n) { return n == 0 ? 1 : 1 + odd(n - 1); }
APART int odd(int n) { return n == 0 ? 0 : 1 + even(n - 1); }

APART void rare(void) { sink++; }

APART void *quarter(void *unused) {
    for (int turn = 0; turn < 4000; turn++)
        if (turn % 4 == 0) rare();
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, 0, quarter, 0);
    pthread_join(thread, 0);
    sink = fib(20);
    for (int turn = 0; turn < 10; turn++) sink += even(1000 + (sink < 0));
    return 0;
}
