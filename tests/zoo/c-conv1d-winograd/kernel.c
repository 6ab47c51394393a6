void filter(const float* x, const float* f, float* y, int tiles) {
    const float sixth = 1.0f / 6, even = f[0] / 24 + f[2] * sixth, odd = f[1] / 12;
    for (int tile = 0; tile < tiles; tile++, x += 4, y += 4) {
        const float m0 = (4 * x[0] - 5 * x[2] + x[4]) * (f[0] / 4), m5 = (4 * x[1] - 5 * x[3] + x[5]) * f[2];
        const float m1 = (4 * x[1] + 4 * x[2] - x[3] - x[4]) * ((f[0] + f[1] + f[2]) * sixth);
        const float m2 = (4 * x[2] - 4 * x[1] + x[3] - x[4]) * ((f[0] - f[1] + f[2]) * sixth);
        const float m3 = (x[4] - x[2] + 2 * (x[3] - x[1])) * (even + odd);
        const float m4 = (x[4] - x[2] - 2 * (x[3] - x[1])) * (even - odd);
        y[0] = m0 + m1 + m2 + m3 + m4, y[1] = m1 - m2 + 2 * (m3 - m4);
        y[2] = m1 + m2 + 4 * (m3 + m4), y[3] = m1 - m2 + 8 * (m3 - m4) + m5;
    }
}
