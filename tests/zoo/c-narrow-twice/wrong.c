#include <stdint.h>
#include <string.h>

void narrow(const float* x, uint16_t* y, int n) {
    for (int i = 0; i < n; i++) {
        uint32_t bits;
        memcpy(&bits, x + i, 4);
        const uint32_t half = bits >> 15 & 1, odd = bits >> 16 & 1, sticky = (bits & 0x7ffe) != 0;
        y[i] = (bits >> 16) + (half & (odd | sticky));
    }
}
