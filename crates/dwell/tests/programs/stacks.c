// Stacks that are hard to unwind. In each case the time is spent in `leaf`, under `main`.
#include "common.h"
#include <alloca.h>

static double length = 0.3;

static inline __attribute__((always_inline)) void inlined(void) {
    burn(length); // hot line
}

FRAME void leaf(void) { inlined(); }
FRAME void middle(void) { leaf(); NO_TAIL_CALL(); }
FRAME void outer(void) { middle(); NO_TAIL_CALL(); }
FRAME void sleeper(void) { nap(length); NO_TAIL_CALL(); }
FRAME void *worker(void *unused) { outer(); sleeper(); return unused; }

FRAME void recurse(int depth) {
    if (depth) recurse(depth - 1); else leaf();
    NO_TAIL_CALL();
}

FRAME void huge_frame(void) {
    volatile char room[256 << 10];
    room[0] = 0;
    leaf();
    room[1] = room[0];
}

FRAME void handler(int signal) { (void)signal; leaf(); NO_TAIL_CALL(); }
FRAME void interrupted(void) { raise(SIGUSR1); NO_TAIL_CALL(); }

FRAME void realigned(int size, void (*next)(void)) {
    volatile char aligned[64] __attribute__((aligned(64)));
    volatile char *dynamic = alloca(size);
    dynamic[0] = aligned[0] = 0;
    next();
    dynamic[1] = aligned[0];
}

FRAME void variable_frame(int size) {
    volatile char *dynamic = alloca(size);
    sleeper();
    dynamic[0] = 0;
}

// Leaves a return address of an indirect call on the stack, where a later `alloca` does not overwrite it.
FRAME void nothing(void) {}
void (*volatile indirect)(void) = nothing;
FRAME void litter(void) {
    volatile char room[512];
    for (int index = 0; index < 512; index++) room[index] = 0;
    indirect();
    room[1] = room[0];
}

// Puts that address under nothing but zeros.
FRAME void buried_litter(void) {
    volatile char room[256];
    room[0] = 0;
    litter();
    room[1] = room[0];
}
FRAME void wipe(void) {
    volatile char room[400];
    for (int index = 0; index < 400; index++) room[index] = 0;
    room[1] = room[0];
}

// Most pages of the buffer are never touched.
FRAME void sparse_frame(void) {
    volatile char buffer[40000];
    buffer[0] = 0;
    leaf();
    buffer[1] = buffer[0];
}

FRAME void in_vdso(void) {
    FOR_CPU_TIME(length) for (int count = 0; count < 10000; count++) now();
}

// Cheap calls into the C library, so that the stubs and, with LD_BIND_NOT, the resolver get samples.
FRAME void through_plt(void) {
    FOR_CPU_TIME(length) for (int count = 0; count < 10000; count++) pthread_testcancel();
}

// Assembly without unwind data. The second leaves by a computed jump, so that no reading of it helps.
void plain_assembly(void (*)(void));
void opaque_assembly(void (*)(void));
__asm__(".text\n"
        ".type plain_assembly, @function\n"
        "plain_assembly: push %rbp; xor %ebp, %ebp; sub $32, %rsp; call *%rdi; add $32, %rsp; pop %rbp; ret\n"
        ".type opaque_assembly, @function\n"
        "opaque_assembly: push %rbp; xor %ebp, %ebp; call *%rdi; pop %rbp; pop %rax; jmp *%rax\n");

int main(int argc, char **argv) {
    if (argc > 2) length = atof(argv[2]);
    CASE("plain") outer();
    CASE("mixed") {
        pthread_t thread = start(worker, NULL);
        outer();
        sleeper();
        pthread_join(thread, NULL);
    }
    CASE("deep") recurse(atoi(argv[3]));
    CASE("huge-frame") huge_frame();
    CASE("sparse-frame") sparse_frame();
    CASE("signal") {
        struct sigaction action = {.sa_handler = handler};
        sigfillset(&action.sa_mask);
        sigaction(SIGUSR1, &action, NULL);
        interrupted();
    }
    CASE("realigned") realigned(argc * 100, leaf);
    CASE("realigned-wait") realigned(argc * 100, sleeper);
    CASE("alloca-wait") variable_frame(argc * 1000);
    CASE("littered-wait") litter(), variable_frame(argc * 1000);
    CASE("wiped-wait") buried_litter(), wipe(), variable_frame(argc * 1000);
    CASE("vdso") in_vdso();
    CASE("plt") through_plt();
    CASE("assembly") plain_assembly(leaf);
    CASE("opaque") opaque_assembly(leaf);
    return 0;
}
