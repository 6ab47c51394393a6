#include <string.h>

#define LANES 4
typedef float vector __attribute__((vector_size(4 * LANES)));

void halve(const float* x, float* y, int n) {
    for (int i = 0; i < n; i += LANES) {
        vector v;
        memcpy(&v, x + i, sizeof v);
        v *= 0.5f;
        memcpy(y + i, &v, (n - i < LANES ? n - i : LANES) * sizeof(float));
    }
}
