/* Spends a fixed CPU time in a recursive function, and as much in a loop inlined from a header. */
#include <stdio.h>
#include <time.h>

#include "mix.h"

__attribute__((noinline)) long ackermann(long m, long n) {
    if (m == 0) return n + 1;
    if (n == 0) return ackermann(m - 1, 1);
    return ackermann(m - 1, ackermann(m, n - 1));
}

__attribute__((noinline)) unsigned long checksum(unsigned long seed) {
    return mix(seed) + 1;
}

int main(int count, char **arguments) {
    volatile long sum = count;
    while (clock() < CLOCKS_PER_SEC / 4) sum += ackermann(3, 6 + (sum & 1));
    while (clock() < CLOCKS_PER_SEC / 2) sum += checksum(sum);
    return puts(arguments[0]) < 0;
}
