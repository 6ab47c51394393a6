#include <math.h>

void decode(const float* q, const float* k, const float* v, float* o, int n, int d) {
    float scores[200], top = -INFINITY, total = 0.0f;
    for (int j = 0; j < n; j++) {
        float dot = 0.0f;
        for (int c = 0; c < d; c++) dot += q[c] * k[j * d + c];
        scores[j] = dot / sqrtf(d);
        top = fmaxf(top, scores[j]);
    }
    for (int j = 0; j < n; j++) total += scores[j] = expf(scores[j] - top);
    for (int c = 0; c < d; c++) {
        float sum = 0.0f;
        for (int j = 0; j < n; j++) sum += scores[j] * v[j * d + c];
        o[c] = sum / total;
    }
}
