void gemv(const signed char* w, const float* scale, const _Float16* x, _Float16* y, int rows, int cols) {
    for (int row = 0; row < rows; row++) {
        float sum = 0;
        for (int i = 0; i < cols; i++) sum += (float)(_Float16)(w[row * cols + i] * scale[row]) * x[i];
        y[row] = sum;
    }
}
