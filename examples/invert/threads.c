#include "image.h"

void invert(struct image *image) {
    size_t height = image->height, length = image->width * CHANNELS;
#pragma omp parallel for
    for (size_t y = 0; y < height; y++) {
        uint8_t *row = pixel(image, 0, y);
        for (size_t i = 0; i < length; i++)
            row[i] = 255 - row[i];
    }
}
