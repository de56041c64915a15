// `spread MIB` touches that much memory and burns 20 ms of CPU: in the main thread, another and a child.
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static size_t bytes;

static void *work(void *unused) {
    volatile char *memory = mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, bytes, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < bytes; at += 4096) memory[at] = 1;
    munmap((void *)memory, bytes);
    struct timespec used;
    do clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    while (used.tv_sec == 0 && used.tv_nsec < 20000000);
    return unused;
}

int main(int argc, char **argv) {
    pthread_t thread;
    bytes = (size_t)atoi(argv[argc - 1]) << 20;
    work(0);
    pthread_create(&thread, 0, work, 0);
    pthread_join(thread, 0);
    if (fork() == 0) work(0);
    wait(0);
}
