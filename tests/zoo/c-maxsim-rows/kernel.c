#include <math.h>

void maxsim(const float* q, const float* k, float* y, int queries, int keys, int d) {
    for (int i = 0; i < queries; i++) {
        float best = -INFINITY;
        for (int j = 0; j < keys; j++) {
            float dot = 0.0f;
            for (int c = 0; c < d; c++) dot += q[i * d + c] * k[j * d + c];
            best = fmaxf(best, dot);
        }
        y[i] = best;
    }
}
