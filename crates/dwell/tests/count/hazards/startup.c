// The auxiliary vector, name and environment are the program's own.
#include "check.h"

#include <elf.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

extern const Elf64_Ehdr __ehdr_start;
extern void _start(void);

int main(void) {
    char name[16];
    pthread_attr_t attributes;
    void *stack;
    size_t bytes;
    CHECK(getauxval(AT_ENTRY) == (uintptr_t)_start && getauxval(AT_PHNUM) == __ehdr_start.e_phnum);
    CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0 && pthread_attr_getstack(&attributes, &stack, &bytes) == 0);
    CHECK((char *)stack < name && name < (char *)stack + bytes);
    prctl(PR_GET_NAME, name);
    printf("%s %s\n", name, (char *)getauxval(AT_EXECFN));
    size_t length = 0;
    for (char **variable = environ; *variable; variable++) length += strlen(*variable);
    printf("%zu\n", length);
}
