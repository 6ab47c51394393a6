#include <math.h>

void vexp(const float* x, float* y, int n) {
    for (int i = 0; i < n; i++) y[i] = x[i] < -87.34f ? 0.0f : expf(x[i]);
}
