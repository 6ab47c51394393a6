// The baseline FFT: radix 2, on one thread. `roots` holds the twiddle factors, the n-th roots of unity.
#include <complex.h>

void fft(const float complex *x, const float complex *roots, float complex *y, int bits) {
    const unsigned n = 1u << bits;
    for (unsigned index = 0, reversed = 0; index < n; index++) {
        y[reversed] = x[index];
        unsigned bit = n >> 1;
        for (; reversed & bit; bit >>= 1) reversed ^= bit;
        reversed |= bit;
    }
    for (unsigned span = 1; span < n; span *= 2) {
        for (unsigned first = 0; first < n; first += 2 * span) {
            for (unsigned place = 0; place < span; place++) {
                const float complex a = y[first + place], b = y[first + place + span] * roots[place * (n / 2 / span)];
                y[first + place] = a + b;
                y[first + place + span] = a - b;
            }
        }
    }
}
