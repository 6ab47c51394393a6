#include <math.h>

static float one(float x) { return x > 17 ? 0 : fminf(x, 0) - log1pf(expf(-fabsf(x))); }

void each(const float* x, float* y, int n) {
    for (int i = 0; i < n; i++) y[i] = one(x[i]);
}
