// An allocator to link into a program. Each block is a mapping that starts with its size, and is never freed.
#include <string.h>
#include <sys/mman.h>

void *malloc(size_t size) {
    size_t *block = mmap(NULL, size + 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    block[1] = size;
    return block + 2;
}

void *calloc(size_t count, size_t size) { return malloc(count * size); }
void free(void *block) {}

void *realloc(void *old, size_t size) {
    size_t before = old ? ((size_t *)old)[-1] : 0;
    return memcpy(malloc(size), old, before < size ? before : size);
}
