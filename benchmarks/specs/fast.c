// The kernels that both the engine and its peers test. They have no branches, so that the compiler vectorises them.
#include <math.h>
#include <stdint.h>
#include <string.h>

static inline float power_of_two(int32_t exponent) {
    uint32_t bits = (uint32_t)(exponent + 127) << 23;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float exponential(float x) {
    float clamped = x > -104 ? x : -104;
    clamped = clamped < 89 ? clamped : 89;
    float rounded = rintf(clamped * 1.442695f);
    float rest = fmaf(rounded, 2.1219444e-4f, fmaf(rounded, -355.0f / 512, clamped));
    float series = 1 + rest * (1 + rest * (0.5f + rest * (1.0f / 6 + rest * (1.0f / 24 + rest * (1.0f / 120
        + rest * (1.0f / 720 + rest * (1.0f / 5040)))))));
    // Scale in two steps, since 2^n alone may overflow or be subnormal.
    int32_t exponent = (int32_t)rounded, half = exponent >> 1;
    float value = series * power_of_two(half) * power_of_two(exponent - half);
    return x == x ? value : x;
}

void fast_exp(const float *restrict x, float *restrict y, int n) {
    for (int i = 0; i < n; i++) y[i] = exponential(x[i]);
}

void fast_gelu(const float *restrict x, float *restrict y, int n) {
    for (int i = 0; i < n; i++) {
        float distance = fabsf(x[i]), r = distance / (distance + 3);
        float scaled = 0.5f + r * (-1.1968261f + r * (1.0531456f + r * (-0.28687412f + r * (-0.15926853f
            + r * (0.0637765f + r * (0.006240638f + r * (0.08714914f + r * (-0.095078066f + r * 0.027741015f))))))));
        float tail = scaled * exponential(-0.5f * distance * distance);
        y[i] = x[i] * (x[i] < 0 ? tail : 1 - tail);
    }
}

void fast_softmax(const float *restrict x, float *restrict y, int rows, int cols) {
    for (; rows--; x += cols, y += cols) {
        float largest = x[0], total = 0;
        for (int i = 0; i < cols; i++) largest = x[i] > largest ? x[i] : largest;
        for (int i = 0; i < cols; i++) y[i] = exponential(x[i] - largest);
        for (int i = 0; i < cols; i++) total += y[i];
        for (int i = 0; i < cols; i++) y[i] /= total;
    }
}
