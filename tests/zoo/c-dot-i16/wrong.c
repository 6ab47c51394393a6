#include <stdint.h>

void dot(const int16_t* a, const int16_t* b, int64_t* y, int n) {
    int64_t total = 0;
    for (int i = 0; i + 1 < n; i += 2) total += (int32_t)((uint32_t)(a[i] * b[i]) + a[i + 1] * b[i + 1]);
    *y = n % 2 ? total + a[n - 1] * b[n - 1] : total;
}
