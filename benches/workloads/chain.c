// `chain STEPS` runs dependent multiplications, so its time is in proportion to STEPS.
#include <stdlib.h>

int main(int argc, char **argv) {
    unsigned long value = 3;
    for (long left = atol(argv[argc - 1]); left > 0; left--) value = value * value + 1;
    return value == 0;
}
