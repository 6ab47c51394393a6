#include <math.h>

void nanmax(const float* x, float* y, int n) {
    float top = -INFINITY;
    for (int i = 0; i < n; i++) top = fmaxf(top, x[i]);
    *y = top;
}
