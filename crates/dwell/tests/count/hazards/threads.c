// Threads have their own storage, and run at the same time: each waits for the other without sleeping.
#include "check.h"

static __thread long mine;
static _Atomic long arrived, total;

static void *work(void *argument) {
    mine = (long)argument;
    for (arrived++; arrived < 4;) {}
    for (int round = 0; round < 100000; round++) total += mine;
    return (void *)mine;
}

int main(void) {
    pthread_t threads[4];
    void *result;
    for (long index = 0; index < 4; index++) CHECK(pthread_create(&threads[index], NULL, work, (void *)index) == 0);
    for (long index = 0; index < 4; index++) CHECK(pthread_join(threads[index], &result) == 0 && result == (void *)index);
    CHECK(total == 600000);
}
