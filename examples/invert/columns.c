#include "image.h"

void invert(struct image *image) {
    for (size_t x = 0; x < image->width; x++)
        for (size_t y = 0; y < image->height; y++)
            for (int c = 0; c < CHANNELS; c++)
                pixel(image, x, y)[c] = 255 - pixel(image, x, y)[c];
}
