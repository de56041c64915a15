// A fork while other threads translate, allocate and end.
#include "check.h"

static _Atomic int done;

static void *brief(void *argument) { return munmap(pages(1, RWX), 4096) ? NULL : argument; }

static void *churn(void *argument) {
    for (pthread_t thread; !done; pthread_join(thread, NULL)) pthread_create(&thread, NULL, brief, NULL);
    return NULL;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, churn, NULL);
    for (int round = 0; round < 20; round++) {
        char text[20];
        pid_t child = fork();
        if (child == 0) _exit(snprintf(text, sizeof text, "%d", round * 10));
        CHECK(status_of(child) == (round == 0 ? 1 : round < 10 ? 2 : 3));
    }
    done = 1;
    pthread_join(thread, NULL);
}
