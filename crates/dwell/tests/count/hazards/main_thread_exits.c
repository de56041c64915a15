// The process outlives its first thread, and goes on into new code.
#include "check.h"

static void *last(void *first) {
    pthread_join((pthread_t)first, NULL);
    printf("%.2f\n", strtod("1.25", NULL));
    exit(4);
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, last, (void *)pthread_self());
    pthread_exit(NULL);
}
