#include <math.h>

static float one(float x) { return truncf(x); }

void each(const float* x, float* y, int n) {
    for (int i = 0; i < n; i++) y[i] = one(x[i]);
}
