// The program behind the stored profiles. Its counts are known.
#include <stdlib.h>
#include <unistd.h>

void *volatile block;

__attribute__((noinline)) void churn(void) { free(block = malloc(64)); block = 0; }
__attribute__((noinline)) void leak(void) { block = malloc(4096); }
__attribute__((noinline)) void spin(void) { for (volatile int i = 0; i < 50000000; i++); }
__attribute__((noinline)) void nap(void) { usleep(50000); block = block; }

int main(void) {
    for (int i = 0; i < 1000; i++) churn();
    leak();
    spin();
    nap();
    return 0;
}
