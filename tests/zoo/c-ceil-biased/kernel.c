#include <stdint.h>

void ceiling(const float* x, int32_t* y, int n) {
    for (int i = 0; i < n; i++) y[i] = (int32_t)x[i] + ((float)(int32_t)x[i] < x[i]);
}
