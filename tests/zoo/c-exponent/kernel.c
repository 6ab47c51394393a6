#include <math.h>

static float one(float x) { return ldexpf(1, ilogbf(x)); }

void each(const float* x, float* y, int n) {
    for (int i = 0; i < n; i++) y[i] = one(x[i]);
}
