void dropout(const float* x, const unsigned* seed, float* y, int n) {
    unsigned state = *seed;
    for (int i = 0; i < n; i++) y[i] = (state = state * 1664525u + 1013904223u) >> 31 ? 2 * x[i] : 0;
}
