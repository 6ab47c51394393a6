#include <math.h>

void attend(const _Float16* q, const _Float16* k, const _Float16* v, _Float16* y, int queries, int keys) {
    for (int row = 0; row < queries; row++) {
        float top = -INFINITY, total = 0;
        _Float16 sums[16] = {0};
        for (int key = 0; key < keys; key++) {
            float score = 0;
            for (int i = 0; i < 16; i++) score += 0.25f * q[row * 16 + i] * (float)k[key * 16 + i];
            const float next = fmaxf(top, score), shrink = expf(top - next), weight = expf(score - next);
            for (int i = 0; i < 16; i++) sums[i] = sums[i] * shrink + (float)(_Float16)weight * v[key * 16 + i];
            total = total * shrink + weight, top = next;
        }
        for (int i = 0; i < 16; i++) y[row * 16 + i] = sums[i] / total;
    }
}
