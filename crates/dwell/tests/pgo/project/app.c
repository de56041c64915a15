// `app CALLS [ENDING]` calls `counted` so often, and `in_library` twice as often.
// `app serve` does the same for each number that it reads from the pipe `in`, as the least helpful of daemons.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef OWN_FLAG
#error "the project's own flags were lost"
#endif

enum { NOBODY = 65534, THREADS = 4 };
void in_library(void);
static volatile long sink;

__attribute__((noinline)) void counted(void) { sink++; }

static void *work(void *calls) {
    for (long call = 0; call < (long)calls; call++) counted(), in_library(), in_library();
    return NULL;
}

static void serve(void) {
    if (fork() || setsid() < 0 || fork()) _exit(0);
    for (int file = 0; file < 256; file++) close(file);
    FILE *in = fopen("in", "r+"), *out = fopen("out", "r+"), *pid = fopen("pid", "w");
    if (getuid() == 0 && setuid(NOBODY)) abort();
    fprintf(pid, "%d\n", getpid());
    fclose(pid);
    for (long calls; fscanf(in, "%ld", &calls) == 1; fflush(out)) {
        work((void *)calls);
        fprintf(out, "%ld requests a second\n", calls);
    }
}

int main(int count, char **words) {
    if (!strcmp(words[1], "serve")) serve();
    const char *ending = count > 2 ? words[2] : "";
    void *calls = (void *)atol(words[1]);
    if (!strcmp(ending, "threads")) {
        pthread_t threads[THREADS];
        for (int i = 0; i < THREADS; i++) pthread_create(threads + i, NULL, work, calls);
        pthread_exit(NULL);
    }
    work(calls);
    if (!strcmp(ending, "_exit")) _exit(0);
    if (!strcmp(ending, "term")) raise(SIGTERM);
    if (!strcmp(ending, "kill")) raise(SIGKILL);
    if (!strcmp(ending, "exec")) execlp("true", "true", NULL);
    if (!strcmp(ending, "fork") && fork() == 0) work(calls), _exit(0);
    // A watcher that wait() could see would make this hang.
    while (wait(NULL) > 0) {}
    return 0;
}
