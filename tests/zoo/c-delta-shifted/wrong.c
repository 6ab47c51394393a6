#include <string.h>

typedef float vector __attribute__((vector_size(16)));

void delta(const float* x, float* y, int n) {
    int i = 0;
    for (; i + 4 <= n; i += 4) {
        vector now, before = {0, x[i], x[i + 1], x[i + 2]};
        memcpy(&now, x + i, sizeof now);
        memcpy(&before, x + i - 1, sizeof before);
        if (i == 0) before[0] = 0;
        now -= before;
        memcpy(y + i, &now, sizeof now);
    }
    for (; i < n; i++) y[i] = x[i] - (i > 0 ? x[i - 1] : 0);
}
