// Allocates in ways whose counts, sizes and peak are known.
#include "common.h"
#include <alloca.h>
#include <dlfcn.h>
#include <malloc.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>

#define MB 1000000
// Keeps the compiler from removing an allocation, or its frame.
#define KEEP(block) ({ void *kept = (block); __asm__ volatile("" : "+r"(kept)::"memory"); kept; })
#define ANONYMOUS(bytes, access) mmap(NULL, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
#define WRITABLE (PROT_READ | PROT_WRITE)

FRAME void fleeting(int count, size_t size) {
    while (count--) free(KEEP(malloc(size)));
}

FRAME void *hold(size_t size) { return KEEP(malloc(size)); }
FRAME void *early(size_t size) { return KEEP(hold(size)); }
FRAME void *late(size_t size) { return KEEP(hold(size)); }
FRAME void leak(size_t size) { KEEP(calloc(size / 10, 10)); }

FRAME void every_form(void) {
    void *blocks[] = {malloc(1), calloc(2, 5), aligned_alloc(64, 128), memalign(256, 1000), valloc(10000),
                      strdup(KEEP("four")), strndup(KEEP("four"), 2), reallocarray(NULL, 7, 1000), malloc(0), NULL};
    CHECK(!posix_memalign(&blocks[9], 64, 100000));
    for (int index = 0; index < 10; index++) free(KEEP(blocks[index]));
}

FRAME void grow(void) {
    volatile size_t absurd = SIZE_MAX / 4;
    void *block = NULL;
    for (size_t size = 1000; size <= 5000; size += 1000) block = KEEP(realloc(block, size));
    CHECK(!KEEP(realloc(block, absurd)) && !KEEP(malloc(absurd)));
}

FRAME void known(void) {
    fleeting(1000, 24);
    every_form();
    grow();
    free(early(3 * MB));
    void *first = early(2 * MB), *second = late(2 * MB);
    free(first);
    free(second);
    leak(70000);
}

// The threads take turns to hold 1 MB, except once, when both do.
static atomic_int turn;
static void *_Atomic handed;
FRAME void *alternate(void *parity) {
    for (int round = (intptr_t)parity; round < 400; round += 2) {
        while (turn != round) nap(10e-6);
        void *block = round == 201 ? late(MB) : NULL;
        free(handed);
        handed = early(MB);
        free(block);
        turn++;
    }
    return NULL;
}

// Blocks go round between threads, so that addresses are reused by another thread at once.
static void *_Atomic shelf[4];
FRAME void *swap_blocks(void *unused) {
    for (int round = 0; round < 200000; round++) {
        void *taken = atomic_exchange(&shelf[round % 4], hold(2000));
        free(round % 3 || !taken ? taken : KEEP(realloc(taken, 1500)));
    }
    return unused;
}

FRAME void *in_thread(void *unused) {
    leak(1000);
    return unused;
}
FRAME void in_child(void) { KEEP(hold(20000)); }
FRAME void after_exec(void) { KEEP(hold(300000)); }

static void run_threads(int count, void *(*work)(void *)) {
    pthread_t threads[count];
    for (intptr_t index = 0; index < count; index++) CHECK(!pthread_create(&threads[index], NULL, work, (void *)index));
    for (int index = 0; index < count; index++) pthread_join(threads[index], NULL);
}

static void finish(pid_t child) {
    int status;
    while (waitpid(child, &status, 0) < 0) CHECK(errno == EINTR);
    CHECK(status == 0);
}

FRAME void family(char *program) {
    void *inherited = early(4 * MB);
    run_threads(300, in_thread);
    pid_t child = fork();
    if (!child) {
        free(inherited);
        in_child();
        execve(program, (char *[]){program, "executed", NULL}, (char *[]){NULL});
    }
    finish(child);
}

FRAME char *map_some(size_t bytes, int access) { return KEEP(ANONYMOUS(bytes, access)); }
FRAME void commit(char *pages, size_t bytes) { CHECK(!mprotect(pages, bytes, WRITABLE)); }
FRAME void *enlarge(char *pages) { return KEEP(mremap(pages, 4096, 16 << 12, MREMAP_MAYMOVE)); }

static void pause_for_input(void) {
    CHECK(write(1, "ready\n", 6) == 6);
    CHECK(read(0, &(char){0}, 1) >= 0);
}

FRAME void recurse(int depth) {
    if (depth) recurse(depth - 1);
    else KEEP(malloc(11));
    NO_TAIL_CALL();
}

// The two callers of `same_depth` make it use the same stack pointer, with another frame pointer.
FRAME void same_depth(size_t bytes) {
    KEEP(alloca(bytes));
    KEEP(hold(13));
}
FRAME void narrow(void) { KEEP(alloca(16)), same_depth(1024); NO_TAIL_CALL(); }
FRAME void wide(void) { KEEP(alloca(528)), same_depth(512); NO_TAIL_CALL(); }

FRAME void realigned(int bytes) {
    char aligned[64] __attribute__((aligned(64)));
    KEEP(aligned), KEEP(alloca(bytes)), KEEP(hold(17));
}

FRAME void on_signal(int number) { free(KEEP(hold(19))); }
FRAME void interrupted(void) { raise(SIGUSR1); NO_TAIL_CALL(); }
FRAME void in_coroutine(void) { KEEP(hold(23)); }

FRAME void jump_out(jmp_buf target) { KEEP(hold(31)), longjmp(target, 1); }

// Its unwind data sends the unwinder to the address in `rbp`, where nothing is mapped.
void misleading(void);
__asm__(".globl misleading; .type misleading, @function; misleading: .cfi_startproc; push %rbp; lea 0x1000000(%rsp), %rbp;"
        ".cfi_def_cfa %rbp, 16; mov $29, %edi; call hold; pop %rbp; ret; .cfi_endproc; .size misleading, . - misleading");

FRAME void odd_stacks(void) {
    static char spare[2][1 << 16];
    static ucontext_t back, coroutine;
    recurse(20000);
    for (int round = 0; round < 10; round++) narrow(), wide(), realigned(round);
    sigaltstack(&(stack_t){.ss_sp = spare[0], .ss_size = sizeof spare[0]}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    interrupted();
    static jmp_buf target;
    if (!setjmp(target)) jump_out(target);
    KEEP(hold(37));
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = spare[1], .ss_size = sizeof spare[1]};
    coroutine.uc_link = &back;
    makecontext(&coroutine, in_coroutine, 0);
    swapcontext(&back, &coroutine);
    misleading();
}

static void map_in_handler(int number) { munmap(ANONYMOUS(4096, WRITABLE), 4096); }
static void *allocate_always(void *unused) {
    for (;;) fleeting(100, 40);
}

FRAME void fork_among_threads(void) {
    pthread_t thread;
    signal(SIGALRM, map_in_handler);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    for (int index = 0; index < 2; index++) pthread_create(&thread, NULL, allocate_always, NULL);
    for (int round = 0; round < 40; round++) {
        pid_t child = fork();
        if (!child) in_child(), _exit(0);
        finish(child);
    }
}

FRAME void call_plugin(const char *path, const char *name) {
    void *library = dlopen(path, RTLD_NOW);
    CHECK(library);
    ((void (*)(void))dlsym(library, name))();
    dlclose(library);
}

FRAME void at_depth(int depth, int count) {
    if (depth) at_depth(depth - 1, count);
    else fleeting(count, 40);
    NO_TAIL_CALL();
}

FRAME void small(void) { fleeting(1, 16); NO_TAIL_CALL(); }
FRAME void large(void) { free(KEEP(calloc(1, 5000))); }

int main(int argc, char **argv) {
    CASE("known") known();
    CASE("alternate") run_threads(2, alternate);
    CASE("swap") {
        run_threads(4, swap_blocks);
        for (int index = 0; index < 4; index++) free(shelf[index]);
    }
    CASE("family") family(argv[0]);
    CASE("executed") after_exec();
    CASE("both") {
        KEEP(memset(hold(100 * MB), 1, 100 * MB));
        memset(map_some(100 * MB, WRITABLE), 1, 100 * MB);
        pause_for_input();
    }
    CASE("pages") {
        commit(map_some(1 << 30, PROT_NONE), 8 << 12);
        munmap(map_some(10 << 12, WRITABLE) + 4096, 3 << 12);
        enlarge(map_some(4096, WRITABLE));
    }
    CASE("stacks") odd_stacks();
    CASE("forks") fork_among_threads();
    CASE("plugins") for (int index = 2; index < argc; index += 2) call_plugin(argv[index], argv[index + 1]);
    CASE("many") for (int site = 0; site < 10; site++) at_depth(site, atoi(argv[2]) / 10);
    CASE("mixture") for (int round = 0; round < 20000; round++) {
        for (int index = 0; index < 100; index++) small();
        large(), leak(500);
    }
    CASE("killed") leak(5 * MB), kill(getpid(), SIGKILL);
    CASE("serve") {
        leak(5 * MB);
        pause_for_input();
        fleeting(5 * MB, 16), every_form();
        CHECK(write(1, "done\n", 5) == 5);
    }
    CASE("daemon") if (!fork()) execv(argv[0], (char *[]){argv[0], "serve", NULL});
    CASE("probe") CHECK(!dlerror() && !dlsym(RTLD_DEFAULT, "mallocx") && !dlsym(RTLD_DEFAULT, "_Znwm"));
    return 0;
}
