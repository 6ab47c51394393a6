void rowsum(const float* x, float* y, int a, int b, int sa, int sb) {
    for (int i = 0; i < a; i++) {
        if (i > 0 && sa * sb == 0) {
            y[i] = y[0];
            continue;
        }
        float total = 0.0f;
        for (int j = 0; j < b; j++) total += x[i * sa + j * sb];
        y[i] = total;
    }
}
