void descend(REAL *w, const REAL *target, int n, REAL lr) {
    for (int i = 0; i < n; i++) {
        float gradient = 2 * (w[i] - target[i]);
        w[i] -= lr * gradient;
    }
}
