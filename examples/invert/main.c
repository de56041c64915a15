// Inverts an image several times, as a stand-in for several images, and checks every byte of the result.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "image.h"

// PASSES is odd, so that a negative is left.
enum { PASSES = 9 };

int main(void) {
    struct image image = {SIDE, SIDE, malloc((size_t)SIDE * SIDE * CHANNELS)};
    if (!image.bytes) return perror("invert"), 1;

    // Row y is this pattern from its byte y on.
    static uint8_t pattern[SIDE * CHANNELS + SIDE];
    for (size_t i = 0; i < sizeof pattern; i++) pattern[i] = i * i / 7;
    for (size_t y = 0; y < SIDE; y++) memcpy(pixel(&image, 0, y), pattern + y, SIDE * CHANNELS);

    for (int pass = 0; pass < PASSES; pass++) invert(&image);

    for (size_t i = 0; i < sizeof pattern; i++) pattern[i] = 255 - pattern[i];
    for (size_t y = 0; y < SIDE; y++)
        if (memcmp(pixel(&image, 0, y), pattern + y, SIDE * CHANNELS) != 0)
            return fprintf(stderr, "invert: row %zu is wrong\n", y), 1;
    free(image.bytes);
}
