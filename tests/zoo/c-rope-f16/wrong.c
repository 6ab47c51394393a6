#include <math.h>

static float rounded(float x) { return (_Float16)x; }

void rope(const _Float16* a, const _Float16* b, const float* frequency, _Float16* y, int tokens, int pairs) {
    for (int i = 0; i < tokens * pairs; i++) {
        const float angle = rounded(i / pairs * frequency[i % pairs]);
        y[i] = rounded(a[i] * rounded(cosf(angle))) - rounded(b[i] * rounded(sinf(angle)));
    }
}
