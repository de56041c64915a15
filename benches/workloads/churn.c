// Does nothing but allocate and free: `churn THREADS PAIRS` makes PAIRS pairs of calls in each thread.
#include <pthread.h>
#include <stdlib.h>

static void *churn(void *pairs) {
    void *volatile live[64] = {0};
    for (long pair = 0; pair < (long)pairs; pair++) {
        free(live[pair % 64]);
        live[pair % 64] = malloc(16 + pair * 7 % 128);
    }
    return NULL;
}

int main(int argc, char **argv) {
    int count = atoi(argv[1]);
    void *pairs = (void *)atol(argv[2]);
    pthread_t threads[count];
    for (int index = 1; index < count; index++) pthread_create(&threads[index], NULL, churn, pairs);
    churn(pairs);
    for (int index = 1; index < count; index++) pthread_join(threads[index], NULL);
}
