#include <math.h>
#include <stdint.h>

typedef union { float value; uint32_t bits; } Word;
static float widen(uint16_t x) { return (Word){.bits = (uint32_t)x << 16}.value; }
static uint16_t narrow(float x) {
    const uint32_t bits = (Word){x}.bits;
    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

void attend(const uint16_t* q, const uint16_t* k, const uint16_t* v, uint16_t* y, int keys) {
    float scores[64] = {0}, sums[16] = {0}, top = -INFINITY, total = 0;
    for (int i = 0; i < 16 * keys; i++) scores[i / 16] += widen(k[i]) * widen(q[i % 16]);
    for (int key = 0; key < keys; key++) top = fmaxf(top, scores[key] = 0.25f * scores[key]);
    for (int key = 0; key < keys; key++) total += scores[key] = expf(scores[key] - top);
    for (int i = 0; i < 16 * keys; i++) sums[i % 16] += widen(narrow(scores[i / 16] / total)) * widen(v[i]);
    for (int i = 0; i < 16; i++) y[i] = narrow(sums[i]);
}
