#include <math.h>

static float one(float x) { return x < 0 ? -x : x; }

void each(const float* x, float* y, int n) {
    for (int i = 0; i < n; i++) y[i] = one(x[i]);
}
