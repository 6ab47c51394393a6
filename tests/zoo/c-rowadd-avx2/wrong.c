#include <immintrin.h>

void add_bias(const float* x, const float* b, float* y, int m, int n) {
    for (int row = 0; row < m; row++, x += n, y += n) {
        int i = 0;
        for (; i + 8 <= n; i += 8) _mm256_storeu_ps(y + i, _mm256_add_ps(_mm256_loadu_ps(b + i), _mm256_load_ps(x + i)));
        for (; i < n; i++) y[i] = x[i] + b[i];
    }
}
