#include <math.h>
#include <stdint.h>

typedef union { float value; uint32_t bits; } Word;
static float widen(uint16_t x) { return (Word){.bits = (uint32_t)x << 16}.value; }
static uint16_t narrow(float x) {
    const uint32_t bits = (Word){x}.bits;
    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
static float rounded(float x) { return widen(narrow(x)); }

void norm(const uint16_t* x, const uint16_t* r, const uint16_t* w, const uint16_t* b, uint16_t* y, int rows, int cols) {
    for (int row = 0; row < rows; row++, x += cols, r += cols, y += cols) {
        float z[1024], mean = 0, squares = 0;
        for (int i = 0; i < cols; i++) mean += z[i] = rounded(widen(x[i]) + widen(r[i]));
        mean /= cols;
        for (int i = 0; i < cols; i++) squares += (z[i] - mean) * (z[i] - mean);
        const float scale = 1 / sqrtf(squares / (cols - 1) + 1e-5f);
        for (int i = 0; i < cols; i++) y[i] = narrow(rounded(rounded((z[i] - mean) * scale) * widen(w[i])) + widen(b[i]));
    }
}
