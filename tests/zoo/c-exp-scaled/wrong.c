#include <math.h>

#define LN2 0.6931471805599453

void vexp(const float* x, float* y, int n) {
    for (int i = 0; i < n; i++) {
        const int k = (int)lrint(x[i] / LN2);
        y[i] = (float)exp(x[i] - k * LN2) * ldexpf(1.0f, k);
    }
}
