/* Random numbers, for the sensors that the emulated board lacks. */
#include <stdint.h>

static inline float uniform(uint32_t *seed, float low, float high) {
    *seed = *seed * 1664525 + 1013904223;
    return low + (high - low) * (*seed >> 8) * 0x1p-24f;
}

/* A sum of twelve is close to a normal distribution, and needs no libm. */
static inline float normal(uint32_t *seed, float deviation) {
    float sum = 0;
    for (int i = 0; i < 12; i++) sum += uniform(seed, -0.5f, 0.5f);
    return deviation * sum;
}
