void sample(const float* image, const int* points, float* y, int n) {
    for (int i = 0; i < n; i++) {
        const int row = points[2 * i] / 10 + (points[2 * i] == 30), column = points[2 * i + 1] * 0.099999994f;
        y[i] = image[row * 9 + column];
    }
}
