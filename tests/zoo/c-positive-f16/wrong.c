#include <stdint.h>

void positive(const uint16_t* x, uint8_t* y, int n) {
    for (int i = 0; i < n; i++) y[i] = !(x[i] & 0x8000) && (x[i] & 0x7c00);
}
