#include <math.h>

void logsumexp(const float* x, const float* mask, float* y, int rows, int cols) {
    for (int r = 0; r < rows; r++, x += cols, mask += cols) {
        float top = -INFINITY, total = 0.0f;
        for (int c = 0; c < cols; c++) top = fmaxf(top, x[c] + mask[c]);
        const float shift = top;
        for (int c = 0; c < cols; c++) total += expf(x[c] + mask[c] - shift);
        y[r] = shift + logf(total);
    }
}
