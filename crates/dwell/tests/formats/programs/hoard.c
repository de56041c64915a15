// Keeps 100 blocks of 10,000 bytes from one function, and frees 50 of 3,000 from another.
#include "../../programs/common.h"

void *volatile block;

FRAME void keep(void) {
    for (int count = 0; count < 100; count++) block = malloc(10000);
}

FRAME void discard(void) {
    for (int count = 0; count < 50; count++) free(block = malloc(3000));
}

int main(void) {
    keep();
    discard();
    return 0;
}
