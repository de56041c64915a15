// Cancelling a blocked thread unwinds it through a signal frame.
// flags: -fexceptions
#include "check.h"

static _Atomic int ready, cleaned;

static void clean(void *argument) { cleaned = 1; }

static void *wait_for_ever(void *argument) {
    pthread_cleanup_push(clean, NULL);
    for (ready = 1;;) pause();
    pthread_cleanup_pop(0);
}

int main(void) {
    pthread_t thread;
    void *result;
    pthread_create(&thread, NULL, wait_for_ever, NULL);
    while (!ready) usleep(1000);
    usleep(10000);
    CHECK(setuid(getuid()) == 0);
    CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED && cleaned);
}
