#include <math.h>
#include <stdint.h>

static float widen(uint16_t h) {
    const int exponent = h >> 10 & 31, fraction = h & 1023;
    const float magnitude = exponent ? ldexpf(1024 + fraction, exponent - 25) : ldexpf(fraction, -24);
    return h >> 15 ? -magnitude : magnitude;
}

void dequantize(const int8_t* q, const uint16_t* scale, float* y, int rows, int cols) {
    for (int i = 0; i < rows * cols; i++) y[i] = q[i] * widen(scale[i / cols]);
}
