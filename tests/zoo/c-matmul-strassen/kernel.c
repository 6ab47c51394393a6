#define A(p, q) a[(i + p * h) * 2 * h + k + q * h]
#define B(p, q) b[(k + p * h) * 2 * h + j + q * h]
#define C(p, q) c[(i + p * h) * 2 * h + j + q * h]

void strassen(const float* a, const float* b, float* c, int h) {
    for (int i = 0; i < h; i++) for (int j = 0; j < h; j++) {
        float m[7] = {0};
        for (int k = 0; k < h; k++) {
            m[0] += (A(0, 0) + A(1, 1)) * (B(0, 0) + B(1, 1));
            m[1] += (A(1, 0) + A(1, 1)) * B(0, 0);
            m[2] += A(0, 0) * (B(0, 1) - B(1, 1));
            m[3] += A(1, 1) * (B(1, 0) - B(0, 0));
            m[4] += (A(0, 0) + A(0, 1)) * B(1, 1);
            m[5] += (A(1, 0) - A(0, 0)) * (B(0, 0) + B(0, 1));
            m[6] += (A(0, 1) - A(1, 1)) * (B(1, 0) + B(1, 1));
        }
        C(0, 0) = m[0] + m[3] - m[4] + m[6], C(0, 1) = m[2] + m[4];
        C(1, 0) = m[1] + m[3], C(1, 1) = m[0] - m[1] + m[2] + m[5];
    }
}
