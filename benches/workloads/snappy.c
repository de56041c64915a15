// Compresses the file on standard input with the system's Snappy, over and over.
#include <snappy-c.h>
#include <stdio.h>

enum { ROUNDS = 100, MOST_BYTES = 16 << 20 };

int main(void) {
    static char input[MOST_BYTES], output[2 * MOST_BYTES];
    size_t length = fread(input, 1, sizeof input, stdin);
    for (int round = 0; round < ROUNDS; round++) {
        size_t room = sizeof output;
        if (snappy_compress(input, length, output, &room) != SNAPPY_OK) return 1;
    }
    return 0;
}
