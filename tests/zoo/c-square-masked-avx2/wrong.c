#include <immintrin.h>

static __m256i first_lanes(int count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

void square(const float* x, float* y, int n) {
    for (int i = 0; i < n; i += 8) {
        const __m256 v = _mm256_maskload_ps(x + i, first_lanes(n - i + 1));
        _mm256_maskstore_ps(y + i, first_lanes(n - i), _mm256_mul_ps(v, v));
    }
}
