// Generates two functions, one after the other at the same address, and announces them as a JIT compiler does.
#include "common.h"
#include <stdint.h>
#include <sys/mman.h>

// The templates: one keeps a frame pointer, and the other does not.
extern char framed[], frameless[], templates_end[];
__asm__(".text\n"
        "framed: push %rbp; mov %rsp, %rbp; sub $64, %rsp; call *%rdi; leave; ret\n"
        "frameless: push %rbp; xor %ebp, %ebp; sub $32, %rsp; call *%rdi; add $32, %rsp; pop %rbp; ret\n"
        "templates_end:\n");

static FILE *file;
static int dump;

FRAME void leaf(void) { burn(0.3); }

FRAME void run(char *code, const char *name, const char *begin, const char *end) {
    uint64_t size = end - begin;
    memcpy(code, begin, size);
    if (dump) {
        uint32_t head[] = {0, 56 + strlen(name) + 1 + size, 0, 0, getpid(), getpid()};
        uint64_t body[] = {(uint64_t)code, (uint64_t)code, size, 0};
        fwrite(head, sizeof head, 1, file), fwrite(body, sizeof body, 1, file);
        fwrite(name, strlen(name) + 1, 1, file), fwrite(code, size, 1, file);
    } else {
        fprintf(file, "%lx %lx %s\n", (unsigned long)code, (unsigned long)size, name);
    }
    fflush(file);
    ((void (*)(void (*)(void)))code)(leaf);
    NO_TAIL_CALL();
}

int main(int argc, char **argv) {
    char path[64], *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CASE("dump") dump = 1;
    sprintf(path, dump ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());
    CHECK((file = fopen(path, "w+")));
    if (dump) {
        uint32_t header[10] = {0x4a695444, 1, sizeof header, 62, 0, getpid()};
        fwrite(header, sizeof header, 1, file);
        CHECK(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0) != MAP_FAILED);
    }
    run(code, "first version", framed, frameless);
    run(code, "second version", frameless, templates_end);
    puts(path);
}
