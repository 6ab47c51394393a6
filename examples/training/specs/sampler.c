#include <stdint.h>

void sample(const float *p, const uint32_t *seed, int32_t *samples, int classes, int draws) {
    uint64_t state = *seed;
    for (int i = 0; i < draws; i++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        float left = (state >> 40) * 0x1p-24f;
        int chosen = 0;
        while (chosen < classes - 1 && left >= p[chosen]) left -= p[chosen++];
        samples[i] = chosen;
    }
}
