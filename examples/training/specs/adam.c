#include <math.h>

void adam(float *w, const float *target, float *m, float *v, int n, float lr, int step) {
    float first = 1 - powf(0.9f, step), second = 1 - powf(0.999f, step);
    for (int i = 0; i < n; i++) {
        float g = 2 * (w[i] - target[i]);
        m[i] = 0.9f * m[i] + 0.1f * g;
        v[i] = 0.999f * v[i] + 0.001f * g * g;
        w[i] -= lr * m[i] / first / (sqrtf(v[i] / second) + 1e-8f);
    }
}
