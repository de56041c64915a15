// Linked into each instrumented program and shared library, to write its counts whenever and however it ends.
//
// A compiler's own runtime writes counts only at a normal exit. So each process starts a watcher: another
// process that shares its memory and nothing else. The program gets no thread, signal handler or descriptor,
// and wait() does not see the child. When the program is gone, be it by _exit, a crash or SIGKILL, the memory
// lives on in the watcher, which writes the counts. Until then it resets or writes them when dwell asks.
//
// The watcher shares the program's thread-local storage too, so it makes only raw system calls. To write, it
// forks, and the copy is free to call the runtime and the C library. spool.rs describes the files.
//
// This is C because it is compiled when the project links, by the project's compiler and with its --target,
// --sysroot and -m32: only that compiler knows the ABI and the C library that the object must fit, and the
// machine need have no rustc. The shim defines SPOOL, and FOR_GCC unless the runtime is LLVM's.

#if defined __x86_64__ && defined __LP64__
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define HIDDEN __attribute__((visibility("hidden")))
#define NOTE_NAME "dwelpgo"

enum {
    STACK_BYTES = 1 << 20,
    TICK_NANOSECONDS = 20 * 1000 * 1000,
    // A copy made while the program holds a lock of the C library hangs, and is made again.
    WRITE_ATTEMPTS = 3,
    LOCK_SECONDS = 1,
    WRITE_SECONDS = 50,
    FUTEX_WAIT = 0,
    FUTEX_WAKE = 1,
    CALL_CLOSE_RANGE = 436,
    DESCRIPTORS_WITHOUT_CLOSE_RANGE = 4096,
    STATUS_DESCRIPTOR = 3,
};

struct request { unsigned resets, dumps; };
struct status { struct request done; unsigned failures, ended; };

// The program and each shared library have their own counters and runtime.
struct module {
    void (*write)(void);
    void (*reset)(void);
    struct module *next;
};

// Every module has room for this, and all use that of the first one to start.
struct process {
    struct module *modules;
    pid_t program, watcher;
    int spool, status_file, exiting;
    struct status status;
    char *stack, status_name[64], proc_path[32];
};

static struct process own;
HIDDEN __attribute__((used)) struct process *dwell_pgo_process;

// Modules find each other through a note, which unlike a symbol no version script or RTLD_LOCAL hides.
__asm__(".pushsection .note.dwell-pgo, \"a\", @note\n"
        ".balign 4\n"
        ".long 8, 4, 1\n"
        ".asciz \"" NOTE_NAME "\"\n"
        ".long dwell_pgo_process - .\n"
        ".popsection");

static void finish(void);

#ifdef FOR_GCC
// The start of libgcov's structure, unchanged since gcc 5.
extern HIDDEN struct gcov_root { void *list; unsigned dumped : 1; } __gcov_root;
HIDDEN void __gcov_dump_one(struct gcov_root *);
HIDDEN void __gcov_reset_int(void);

static void write_module(void) {
    // Names begin with a folder in the spool, which gives way to the current folder.
    int depth = 1;
    for (const char *at = SPOOL; *at; at++) depth += *at == '/';
    char strip[32], *variables[] = {"GCOV_PREFIX=.", strip, NULL}, **before = environ;
    snprintf(strip, sizeof strip, "GCOV_PREFIX_STRIP=%d", depth);
    environ = variables;
    __gcov_dump_one(&__gcov_root);
    environ = before;
}

static void reset_module(void) { __gcov_reset_int(); }
static void silence_runtime(void) { __gcov_root.dumped = 1; }
static void finish_before_runtime(void) {}
// libgcov's own destructor has priority 100, and so comes next.
__attribute__((destructor(101))) static void destruct(void) { finish(); }
#else
void __llvm_profile_set_filename(const char *);
int __llvm_profile_write_file(void);
void __llvm_profile_reset_counters(void);
int __llvm_profile_register_write_file_atexit(void);

static void write_module(void) {
    __llvm_profile_set_filename("%m.profraw");
    if (__llvm_profile_write_file()) _exit(1);
}

static void reset_module(void) { __llvm_profile_reset_counters(); }
// Marking the profile as written would make the runtime say so on standard error.
static void silence_runtime(void) { __llvm_profile_set_filename("/dev/null"); }

static void finish_before_runtime(void) {
    __llvm_profile_register_write_file_atexit();
    atexit(finish);
}
#endif

// A system call that leaves errno alone.
static long raw_call(long number, long first, long second, long third, long fourth) {
    register long r10 __asm__("r10") = fourth;
    __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third), "r"(r10) : "rcx", "r11", "memory");
    return number;
}
#define RAW_PADDED(number, a, b, c, d, ...) raw_call(number, (long)(a), (long)(b), (long)(c), (long)(d))
#define RAW(...) RAW_PADDED(__VA_ARGS__, 0, 0, 0, 0)

static void reset_all(struct process *it) {
    for (struct module *module = it->modules; module; module = module->next) module->reset();
}

// Runs in a copy of the watcher. The runtimes add to the files that they find, under their own locks.
static void write_all(struct process *it) {
    sigset_t timer;
    sigemptyset(&timer);
    sigaddset(&timer, SIGALRM);
    signal(SIGALRM, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &timer, NULL);
    alarm(LOCK_SECONDS);
    // These take the locks that writing needs, and fill the standard descriptors so that no profile gets one.
    void *volatile block = malloc(BUFSIZ);
    free(block);
    for (int stream = 0; stream <= STDERR_FILENO; stream++) fopen("/dev/null", "r+");
    alarm(WRITE_SECONDS);

    char name[32];
    struct stat owner;
    snprintf(name, sizeof name, "pool.%u.%u", it->status.done.resets, geteuid());
    umask(022);
    mkdir(name, 0755);
    // Anybody can write to the spool, and so could have put a link or a folder there first.
    int pool = open(name, O_DIRECTORY | O_NOFOLLOW);
    if (fstat(pool, &owner) || owner.st_uid != geteuid() || fchdir(pool)) _exit(1);
    for (struct module *module = it->modules; module; module = module->next) module->write();
    _exit(0);
}

static void flush(struct process *it) {
    for (int attempt = 0; attempt < WRITE_ATTEMPTS; attempt++) {
        int status = -1;
        long copy = RAW(SYS_clone, 0);
        if (copy == 0) write_all(it);
        if (copy > 0) RAW(SYS_wait4, copy, &status, __WALL);
        if (status == 0) return reset_all(it);
    }
    it->status.failures++;
}

static struct request read_request(int spool, struct request otherwise) {
    long file = RAW(SYS_openat, spool, "request", O_NOFOLLOW | O_NONBLOCK);
    RAW(SYS_read, file, &otherwise, sizeof otherwise);
    RAW(SYS_close, file);
    return otherwise;
}

static void report(struct process *it, int file) { RAW(SYS_pwrite64, file, &it->status, sizeof it->status, 0); }

// The program can write to the watcher's stack, so the watcher must not stay root when the program does not.
static void follow_user(struct process *it) {
    struct stat program;
    if (RAW(SYS_geteuid) || RAW(SYS_stat, it->proc_path, &program) || !program.st_uid) return;
    RAW(SYS_setgroups, 0);
    RAW(SYS_setgid, program.st_gid);
    RAW(SYS_setuid, program.st_uid);
}

// Lets go of the program's pipes, sockets and terminal, and of the signals that are meant for it.
static void detach(struct process *it) {
    RAW(SYS_setsid);
    RAW(SYS_prctl, PR_SET_NAME, "dwell-watcher");
    RAW(SYS_fchdir, it->spool);
    RAW(SYS_dup2, it->status_file, STATUS_DESCRIPTOR);
    int last = RAW(CALL_CLOSE_RANGE, STATUS_DESCRIPTOR + 1, ~0u) ? DESCRIPTORS_WITHOUT_CLOSE_RANGE : STATUS_DESCRIPTOR;
    for (int file = 0; file <= last; file++)
        if (file != STATUS_DESCRIPTOR) RAW(SYS_close, file);
}

static int watch(void *process) {
    struct process *it = process;
    detach(it);
    while (!it->status.ended) {
        RAW(SYS_futex, &it->exiting, FUTEX_WAIT, 0, (&(struct timespec){0, TICK_NANOSECONDS}));
        int ended = it->exiting || RAW(SYS_getppid) != it->program;
        if (!ended) follow_user(it);
        struct request wanted = read_request(AT_FDCWD, it->status.done);
        int reset = wanted.resets != it->status.done.resets, dump = wanted.dumps != it->status.done.dumps;
        it->status.done = wanted;
        it->status.ended = ended;
        if (reset) reset_all(it), it->status.failures = 0;
        if (dump || ended) flush(it);
        if (reset || dump || ended) report(it, STATUS_DESCRIPTOR);
    }
    if (!it->status.failures) RAW(SYS_unlink, it->status_name);
    return 0;
}

// The status file is locked before the program goes on, so dwell cannot miss a process that has counts.
static void start_watcher(struct process *it) {
    struct timespec now;
    sigset_t all, before;
    clock_gettime(CLOCK_MONOTONIC, &now);
    it->program = getpid();
    it->watcher = it->exiting = 0;
    snprintf(it->proc_path, sizeof it->proc_path, "/proc/%d", it->program);
    snprintf(it->status_name, sizeof it->status_name, "status.%d.%ld", it->program, now.tv_nsec);
    it->spool = open(SPOOL, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    it->status_file = openat(it->spool, it->status_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    it->status = (struct status){.done = read_request(it->spool, (struct request){0})};
    if (flock(it->status_file, LOCK_EX) == 0) {
        fchmod(it->status_file, 0644);
        report(it, it->status_file);
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        it->watcher = clone(watch, it->stack + STACK_BYTES, CLONE_VM, it);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    close(it->status_file);
    close(it->spool);
}

static void after_fork(void) {
    int before = errno;
    // What was counted so far is the parent's to write.
    reset_all(&own);
    start_watcher(&own);
    errno = before;
}

// At a normal exit the counts are on disk before the program is gone. Without a watcher, the runtime writes them.
static void finish(void) {
    struct process *it = dwell_pgo_process;
    if (!it || it->program != getpid()) return;
    if (it->watcher > 0 && !__atomic_exchange_n(&it->exiting, 1, __ATOMIC_SEQ_CST)) {
        RAW(SYS_futex, &it->exiting, FUTEX_WAKE, 1);
        while (RAW(SYS_wait4, it->watcher, NULL, __WALL) == -EINTR) {}
        // The runtime's turn comes if the watcher could not write.
        if (it->status.failures) it->status.ended = 0;
    }
    if (it->status.ended) silence_runtime();
}

static int find_process(struct dl_phdr_info *module, size_t size, void *unused) {
    for (const Elf64_Phdr *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
        if (segment->p_type != PT_NOTE) continue;
        char *notes = (char *)(module->dlpi_addr + segment->p_vaddr);
        char *name = memmem(notes, segment->p_memsz, NOTE_NAME, sizeof NOTE_NAME);
        if (!name) continue;
        char *offset = name + sizeof NOTE_NAME;
        if ((dwell_pgo_process = *(struct process **)(offset + *(int *)offset))) return 1;
    }
    return 0;
}

__attribute__((constructor(101))) static void construct(void) {
    static struct module module = {write_module, reset_module};
    static volatile size_t nothing;
    int before = errno;
    // Resetting calls memset, which the watcher must not be the first to look up.
    memset(own.proc_path, 0, nothing);
    if (!dl_iterate_phdr(find_process, NULL)) {
        own.stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
        if (own.stack == MAP_FAILED) return;
        dwell_pgo_process = &own;
        // On a host where dwell has not run, there is no spool yet.
        if (mkdir(SPOOL, 0700) == 0) chmod(SPOOL, 01777);
        pthread_atfork(NULL, NULL, after_fork);
        start_watcher(&own);
    }
    module.next = dwell_pgo_process->modules;
    __atomic_store_n(&dwell_pgo_process->modules, &module, __ATOMIC_RELEASE);
    finish_before_runtime();
    errno = before;
}
#endif
