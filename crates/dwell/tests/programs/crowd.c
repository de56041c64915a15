// Many threads at once, or many processes in a row. Each member computes for 200 µs and leaks 1,000 bytes.
#include "common.h"

static pthread_barrier_t gathered;

FRAME void member(void) {
    void *block = malloc(1000);
    __asm__ volatile("" : "+r"(block)::"memory");
    burn(200e-6);
}

FRAME void *in_thread(void *unused) {
    member();
    pthread_barrier_wait(&gathered);
    return unused;
}

FRAME void threads(int count, void (*once_started)(void)) {
    pthread_t all[count];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 << 10);
    pthread_barrier_init(&gathered, NULL, count + 1);
    for (int index = 0; index < count; index++) CHECK(pthread_create(&all[index], &small, in_thread, NULL) == 0);
    if (once_started) once_started();
    nap(0.3);
    pthread_barrier_wait(&gathered);
    for (int index = 0; index < count; index++) pthread_join(all[index], NULL);
}

static void wake_dwell(void) { kill(getppid(), SIGCONT), nap(0.05), burn(0.02); }

FRAME void processes(char *program, int count) {
    for (int status; count--;) {
        pid_t child = fork();
        if (!child) execv(program, (char *[]){program, "member", NULL});
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
}

int main(int argc, char **argv) {
    CASE("member") member();
    CASE("threads") threads(atoi(argv[2]), NULL);
    // The threads start when dwell has been stopped for long enough to fill its buffers.
    CASE("unseen") kill(getppid(), SIGSTOP), burn(0.3), threads(atoi(argv[2]), wake_dwell);
    CASE("processes") processes(argv[0], atoi(argv[2]));
    // Keeps changing in every way, between the lines `ready` and `done`.
    CASE("restless") {
        member();
        CHECK(write(1, "ready\n", 6) == 6);
        for (double end = now() + atof(argv[2]); now() < end;) {
            pthread_barrier_init(&gathered, NULL, 1);
            pthread_join(start(in_thread, NULL), NULL);
            processes(argv[0], 1);
            for (int round = 0; round < 5000; round++) free(strdup(argv[0]));
            nap(1e-3);
        }
        CHECK(write(1, "done\n", 5) == 5);
    }
    return 0;
}
