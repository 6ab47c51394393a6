// Rotates each pair of x[sequences, seq_len, head_dim] by row `offset + token` of the tables, one thread per pair.
// The macro T is the element type, of 32 bits or fewer.
// groups = ["cdiv(numel(y) // 2, 64)"], block = [64], args = ["x", "cos_table", "sin_table", "y",
//     "i32(batch * heads)", "i32(seq_len)", "i32(head_dim)", "i32(interleaved)", "i32(offset)"]

#include <cuda_bf16.h>
#include <cuda_fp16.h>

extern "C" __global__ void rope(const T* __restrict__ x, const T* __restrict__ cos_table,
                                const T* __restrict__ sin_table, T* __restrict__ y, int sequences, int seq_len,
                                int head_dim, int interleaved, int offset) {
    const int pairs = head_dim / 2;
    const size_t index = size_t(blockIdx.x) * blockDim.x + threadIdx.x, per_sequence = size_t(seq_len) * pairs;
    if (index >= sequences * per_sequence) return;

    const size_t angle = size_t(offset) * pairs + index % per_sequence;
    const float c = float(cos_table[angle]), s = float(sin_table[angle]);
    const size_t first = interleaved ? 2 * index : 2 * index - index % pairs;
    const size_t second = first + (interleaved ? 1 : pairs);
    const float real = float(x[first]), imaginary = float(x[second]);
    y[first] = T(real * c - imaginary * s);
    y[second] = T(imaginary * c + real * s);
}
