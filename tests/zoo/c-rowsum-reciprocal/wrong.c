void rowsum(const float* x, float* y, int rows, int cols) {
    const float inverse = 1.0f / cols;
    for (int r = 0; r < rows; r++) y[r] = 0.0f;
    for (int i = 0; i < rows * cols; i++) y[(int)(i * inverse)] += x[i];
}
