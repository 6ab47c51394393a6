#include <string.h>

void negate(const float* x, float* y, int n) {
    float block[64];
    for (int start = 0; start < n; start += 64) {
        const int count = n - start < 64 ? n - start : 64;
        memcpy(block, x + start, count * sizeof(float));
        for (int i = 0; i < count; i++) y[start + i] = -block[i];
    }
}
