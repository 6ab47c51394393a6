#include <math.h>

void rmsnorm_backward(const float *x, const float *w, const float *dy, float *dx, int rows, int cols, float eps) {
    for (int row = 0; row < rows; row++, x += cols, dy += cols, dx += cols) {
        float squares = 0, inner = 0;
        for (int i = 0; i < cols; i++) {
            squares += x[i] * x[i];
            inner += dy[i] * w[i] * x[i];
        }
        float rstd = 1 / sqrtf(squares / cols + eps), pull = inner / (squares + cols * eps);
        for (int i = 0; i < cols; i++) dx[i] = rstd * (dy[i] * w[i] - x[i] * pull);
    }
}
