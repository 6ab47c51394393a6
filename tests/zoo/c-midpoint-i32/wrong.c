#include <stdint.h>

void midpoint(const int32_t* a, const int32_t* b, int32_t* y, int n) {
    for (int i = 0; i < n; i++) y[i] = (int32_t)((uint32_t)a[i] + b[i]) >> 1;
}
