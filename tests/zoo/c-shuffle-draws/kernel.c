void shuffle(const float* x, const unsigned short* draws, float* y, int n) {
    for (int i = 0; i < n; i++) {
        const int other = draws[i] % (i + 1);
        y[i] = x[i];
        const float moved = y[other];
        y[other] = y[i], y[i] = moved;
    }
}
