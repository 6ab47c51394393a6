#include <string.h>

void store(const float* x, float* y, int a, int b, int sa, int sb) {
    if (sa == b * sb) {
        memcpy(y, x, sizeof(float) * a * b);
        return;
    }
    for (int i = 0; i < a; i++)
        for (int j = 0; j < b; j++) y[i * sa + j * sb] = x[i * b + j];
}
