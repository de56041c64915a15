// Programs that a careless profiler disturbs. Each checks itself, and does its work in `work`.
#include "common.h"
#include <limits.h>
#include <sys/epoll.h>
#include <sys/ptrace.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <ucontext.h>

FRAME void work(void) { burn(0.2); }
FRAME void *work_in_thread(void *unused) { work(); return unused; }

static volatile sig_atomic_t received;
static void count_signal(int signal) { (void)signal; received++; }

static void waits_last_their_time(void) {
    int poll = epoll_create1(0), pair[2];
    struct timeval timeout = {0, 4000};
    struct epoll_event event;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    CHECK(setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
    for (int round = 0; round < 40; round++) {
        double begin = now();
        burn(200e-6);
        CHECK(epoll_wait(poll, &event, 1, 2) == 0);
        nap(0.002);
        CHECK(now() - begin >= 0.004);
        CHECK(recv(pair[0], &event, 1, 0) == -1 && errno == EAGAIN);
    }
    // Many brief waits give a sampler many chances to catch a thread on its way into one.
    struct timespec brief = {0, 20000};
    sigset_t none;
    sigemptyset(&none);
    for (double end = now() + 0.4; now() < end;) CHECK(sigtimedwait(&none, NULL, &brief) == -1 && errno == EAGAIN);
}

enum { BLOCK = 2 << 20, BLOCKS = 40 };
static unsigned char sent[BLOCK], got[BLOCK];

static void *receive_blocks(void *socket) {
    for (int block = 0; block < 3 * BLOCKS; block++) {
        CHECK(recv(*(int *)socket, got, BLOCK, MSG_WAITALL) == BLOCK);
        CHECK(memcmp(got, sent, BLOCK) == 0);
    }
    return NULL;
}

static void transfers_are_whole(void) {
    int pair[2], zero = open("/dev/zero", O_RDONLY);
    for (int block = 0; block < BLOCKS; block++)
        CHECK(read(zero, sent, BLOCK) == BLOCK && getrandom(sent, BLOCK, 0) == BLOCK);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    pthread_t thread = start(receive_blocks, &pair[1]);
    struct iovec parts[] = {{sent, 1000}, {sent + 1000, BLOCK / 2}, {sent + 1000 + BLOCK / 2, BLOCK / 2 - 1000}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 3};
    for (int block = 0; block < BLOCKS; block++) {
        CHECK(write(pair[0], sent, BLOCK) == BLOCK);
        CHECK(writev(pair[0], parts, 3) == BLOCK);
        CHECK(sendmsg(pair[0], &message, 0) == BLOCK);
    }
    pthread_join(thread, NULL);
}

static void signals_stay_as_set(void) {
    sigset_t all, seen;
    struct sigaction action;
    for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
    CHECK(sigaction(SIGURG, NULL, &action) == 0 && action.sa_handler == SIG_DFL);
    signal(SIGURG, count_signal);
    signal(SIGPROF, count_signal);
    raise(SIGURG);
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    pthread_join(start(work_in_thread, NULL), NULL);
    sigprocmask(SIG_BLOCK, NULL, &seen);
    CHECK(sigismember(&seen, SIGURG) && received == 1);
    raise(SIGURG);
    CHECK(received == 1);
    sigprocmask(SIG_UNBLOCK, &all, NULL);
    CHECK(received == 2);
}

// The stack has room for `work` and none for a signal frame: what lies below it must stay untouched.
static void small_stacks_suffice(void) {
    static unsigned char memory[32 << 10];
    static ucontext_t outer, inner;
    enum { STACK = 1 << 10 };
    burn(1e-3);
    memset(memory, 0xaa, sizeof memory);
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = memory + sizeof memory - STACK, .ss_size = STACK};
    inner.uc_link = &outer;
    makecontext(&inner, work, 0);
    swapcontext(&outer, &inner);
    for (size_t at = 0; at < sizeof memory - STACK; at++) CHECK(memory[at] == 0xaa);
}

int main(int argc, char **argv) {
    CASE("work") work();
    CASE("waits") waits_last_their_time();
    CASE("transfers") transfers_are_whole();
    CASE("signals") signals_stay_as_set();
    CASE("small-stack") small_stacks_suffice();
    CASE("close-all") {
        for (int descriptor = 0; descriptor < 1024; descriptor++) close(descriptor);
        pthread_join(start(work_in_thread, NULL), NULL);
        CHECK(open("/dev/null", O_RDONLY) == 0);
    }
    CASE("empty-environment") execle(argv[0], argv[0], "work", "1", "2", "3", "4", "5", (char *)NULL, (char *[]){NULL});
    CASE("big-fork") {
        char *memory = malloc(2ul << 30);
        for (size_t at = 0; at < 2ul << 30; at += 4096) ((volatile char *)memory)[at] = 1;
        if (fork() == 0) work(), _exit(0);
        wait(NULL);
    }
    CASE("daemon") {
        if (fork() == 0 && setsid() && fork() == 0) close(1), close(2), burn(0.5), work();
    }
    CASE("many") {
        for (int count = atoi(argv[2]); count--; wait(NULL))
            if (fork() == 0) execl(argv[0], argv[0], "moment", (char *)NULL);
    }
    CASE("moment") burn(2e-3);
    CASE("traced") CHECK(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0 && write(1, "ready\n", 6) == 6 && getchar() == EOF);
    CASE("exit") work(), exit(3);
    CASE("_exit") work(), _exit(4);
    CASE("raise") work(), raise(atoi(argv[2]));
    // Works until it is interrupted, and reports how many times that was.
    CASE("interrupt") {
        signal(SIGINT, count_signal);
        work();
        CHECK(write(1, "ready\n", 6) == 6);
        while (!received) churn(1000);
        work();
        printf("received %d\n", received);
    }
    // Works, then waits for its input to end, and works again.
    CASE("survive") {
        work();
        CHECK(write(1, "ready\n", 6) == 6 && getchar() == EOF);
        pthread_join(start(work_in_thread, NULL), NULL);
        CHECK(system("echo survived") == 0);
    }
    return 0;
}
