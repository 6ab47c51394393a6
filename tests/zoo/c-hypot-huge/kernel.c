#include <math.h>

static float one(float x) { return hypotf(x, 1); }

void each(const float* x, float* y, int n) {
    for (int i = 0; i < n; i++) y[i] = one(x[i]);
}
