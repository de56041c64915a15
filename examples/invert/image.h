#include <stddef.h>
#include <stdint.h>

enum { CHANNELS = 3 };

// Row after row, with red, green and blue in each pixel.
struct image {
    size_t width, height;
    uint8_t *bytes;
};

static inline uint8_t *pixel(const struct image *image, size_t x, size_t y) {
    return image->bytes + (y * image->width + x) * CHANNELS;
}

// Turns the image into its negative.
void invert(struct image *image);
