// Cases whose counts follow from the text. The first argument names one.
#include "../hazards/check.h"

// Each of these runs 2n + 1 instructions.
#define SPIN(name) ASM(name, "1: dec rdi\n jnz 1b\n ret")
SPIN(spin);
SPIN(before);
SPIN(inside);
SPIN(after);

ASM(nothing, "ret");
// Runs 3n + 3 instructions of its own, and calls `nothing` n times.
ASM(call_often, "push rax\n 1: call nothing\n dec rdi\n jnz 1b\n pop rax\n ret");
// Two jumps between functions, of which the second is conditional.
ASM(jump_first, "jmp jump_second");
ASM(jump_second, "test rdi, rdi\n jnz inside\n ret");
// Takes its first branch on every fourth turn.
ASM(quarter, "1: test dil, 3\n jz 2f\n nop\n 2: dec rdi\n jnz 1b\n ret");
// Reads one word in each line of 64 KiB, which is twice the first-level cache, or of 16 KiB.
#define SWEEP(name, bytes) ASM(name, "mov ecx, " #bytes "\n 1: mov eax, [rdi + rcx - 64]\n sub ecx, 64\n jnz 1b\n ret")
SWEEP(sweep_large, 65536);
SWEEP(sweep_small, 16384);

static volatile long sink;

OPAQUE long fibonacci(long n) {
    if (n < 2) return n;
    long first = fibonacci(n - 1), second = fibonacci(n - 2);
    return sink = first + second;
}

long odd(long);
OPAQUE long even(long n) { return sink = n ? odd(n - 1) : inside(500); }
OPAQUE long odd(long n) { return sink = even(n - 1); }

static jmp_buf escape;
OPAQUE void descend(int depth) {
    if (depth == 0 && (inside(1000), 1)) longjmp(escape, 1);
    if (depth > 0) descend(depth - 1);
    sink++;
}

static ucontext_t scheduler, task;
OPAQUE void coroutine(void) {
    for (;;) inside(1000), swapcontext(&task, &scheduler);
}

OPAQUE void *worker(void *turns) { return (void *)(sink = spin((long)turns)); }
OPAQUE void handler(int, siginfo_t *, void *);
void handler(int number, siginfo_t *info, void *context) { sink = inside(1000); }
OPAQUE void wanted(void) { sink = spin(100); }

static void switch_stacks(void) {
    getcontext(&task);
    task.uc_stack = (stack_t){.ss_sp = pages(16, PROT_READ | PROT_WRITE), .ss_size = 16 * 4096};
    makecontext(&task, coroutine, 0);
    for (int turn = 0; turn < 10; turn++) swapcontext(&scheduler, &task), after(100000);
}

// The handler makes `load` call `step_aside` at its first instruction, and a new thread finishes that call.
ASM(load, "mov rax, [rdi]\n ret");
ASM(step_aside, "xchg rsp, [rip + set_aside]\n ret");
ASM(run_aside, "mov [rip + set_aside], rsp\n mov rsp, rdi\n xor edi, edi\n call load\n mov rsp, [rip + set_aside]\n ret");
long set_aside;

static void inject(int number, siginfo_t *info, void *context) {
    *(long *)(REGISTER(context, RSP) -= 8) = REGISTER(context, RIP);
    REGISTER(context, RIP) = (long)step_aside;
}

static void *take_over(void *address) { return (void *)(sink = step_aside((long)address)); }

static void migrate(void) {
    pthread_t thread;
    on(SIGSEGV, inject, 0);
    run_aside((long)pages(16, PROT_READ | PROT_WRITE) + 16 * 4096);
    pthread_create(&thread, NULL, take_over, &set_aside);
    pthread_join(thread, NULL);
}

// Its second block faults after one instruction, and the handler skips the load.
ASM(stumble, "test rdi, rdi\n jnz 1f\n push rax\n mov rax, [rdi]\n pop rax\n 1: ret");
static void skip_load(int number, siginfo_t *info, void *context) { REGISTER(context, RIP) += 3; }

static void share_out(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, worker, (void *)20000);
    pthread_join(thread, NULL);
    spin(100000);
    if (!fork()) spin(3000), _exit(0);
    if (!fork()) execl("/proc/self/exe", "known", "spin", "400", NULL);
    while (wait(NULL) > 0) {}
}

static void crowd(long count) {
    pthread_t *threads = calloc(count, sizeof *threads);
    for (long i = 0; i < count; i++) CHECK(pthread_create(&threads[i], NULL, worker, (void *)100) == 0);
    for (long i = 0; i < count; i++) pthread_join(threads[i], NULL);
    for (long i = 0; i < count; i++) {
        pid_t child = fork();
        if (!child) after(100), _exit(0);
        CHECK(status_of(child) == 0);
    }
}

static void signal_dwell(int number) { kill(atoi(getenv("DWELL_PID")), number); }

int main(int count, char **words) {
#define CASE(name) if (!strcmp(words[1], name))
    long number = count > 2 ? atol(words[2]) : 0;
    CASE("spin") spin(number);
    CASE("calls") call_often(number);
    CASE("recursion") fibonacci(20), even(100);
    CASE("jumps") jump_first(1000), after(5000);
    CASE("branches") quarter(1000);
    CASE("longjmp") for (volatile int turn = 0; turn < 10; turn++) setjmp(escape) ? after(100000) : (descend(50), 0);
    CASE("swapcontext") switch_stacks();
    CASE("signal") on(SIGUSR1, handler, 0), raise(SIGUSR1), after(100000);
    CASE("fault") on(SIGSEGV, skip_load, 0), stumble(0), stumble(0), stumble(1);
    CASE("migrate") migrate();
    CASE("family") share_out();
    CASE("crowd") crowd(number);
    CASE("within") spin(7), wanted(), spin(7), wanted();
    CASE("pause") before(100), signal_dwell(SIGUSR1), inside(100), signal_dwell(SIGUSR2), after(100);
    CASE("die") call_often(1000), raise(number);
    CASE("wait") call_often(1000), puts("ready"), fflush(stdout), getchar(), puts("done");
    CASE("gs") __asm__ volatile("mov %%gs:0, %%rax" ::: "rax");
    CASE("caches") {
        long memory = (long)pages(32, PROT_READ);
        for (int turn = 0; turn < 10; turn++) sweep_large(memory);
        for (int turn = 0; turn < 10; turn++) sweep_small(memory + 65536);
    }
}
