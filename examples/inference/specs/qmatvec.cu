// y = W x, with W in K-quant super-blocks of 256 weights. Each warp computes one row.
#include <cuda_fp16.h>
#include <stdint.h>

struct Block {
    __half d, dmin;      // the factors of the 6-bit scales and of the 6-bit minimums
    uint8_t scales[12];  // eight scales and eight minimums, 6 bits each
    uint8_t qs[128];     // each run of 32 bytes holds two sub-blocks: the low nibbles, then the high
};

extern "C" __global__ void qmatvec(const Block* w, const float* x, float* y, int rows, int blocks) {
    const int row = blockIdx.x * 4 + threadIdx.x / 32, lane = threadIdx.x % 32;
    if (row >= rows) return;
    float acc = 0.0f;
    for (int b = 0; b < blocks; b++) {
        const Block& block = w[row * blocks + b];
        const uint8_t* s = block.scales;
        const float d = __half2float(block.d), dmin = __half2float(block.dmin);
        for (int j = 0; j < 8; j++) {
            const int scale = j < 4 ? s[j] & 63 : (s[j + 4] & 15) | (s[j - 4] >> 6 << 4);
            const int low = j < 4 ? s[j + 4] & 63 : (s[j + 4] >> 4) | (s[j] >> 6 << 4);
            const int byte = block.qs[j / 2 * 32 + lane];
            const int q = j % 2 ? byte >> 4 : byte & 15;
            acc += (d * scale * q - dmin * low) * x[b * 256 + j * 32 + lane];
        }
    }
    for (int step = 16; step > 0; step /= 2) acc += __shfl_down_sync(0xffffffff, acc, step);
    if (lane == 0) y[row] = acc;
}
