// Prints where mappings of several sizes go. PADDING sets the size of the binary.
#include "../hazards/check.h"

const char padding[PADDING] = {1};

int main(void) {
    for (size_t count = 1; count <= 256; count *= 16) printf("%p\n", pages(count, PROT_READ));
}
