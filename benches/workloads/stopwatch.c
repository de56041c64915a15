// `stopwatch FILE COMMAND...` runs the command, and writes its start, end and CPU time in seconds to FILE.
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    struct rusage used;
    int status;
    double start = now();
    if (argc < 3 || fork() == 0) return execvp(argv[2], argv + 2);
    wait4(-1, &status, 0, &used);
    double cpu = used.ru_utime.tv_sec + used.ru_stime.tv_sec + (used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6;
    fprintf(fopen(argv[1], "w"), "%f %f %f\n", start, now(), cpu);
    return status != 0;
}
