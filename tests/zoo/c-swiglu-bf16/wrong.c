#include <math.h>
#include <stdint.h>

typedef union { float value; uint32_t bits; } Word;
static float widen(uint16_t x) { return (Word){.bits = (uint32_t)x << 16}.value; }
static uint16_t narrow(float x) {
    const uint32_t bits = (Word){x}.bits;
    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

void swiglu(const uint16_t* gate, const uint16_t* up, uint16_t* y, int n) {
    for (int i = 0; i < n; i++) {
        const float g = widen(gate[i]), activation = g / (1 + expf(-g));
        y[i] = narrow(widen((Word){activation}.bits >> 16) * widen(up[i]));
    }
}
