// Each threadgroup adds up one row. THREADS is a power of two.
#include <metal_stdlib>
using namespace metal;

template <typename Element>
kernel void sum_rows(device const Element* x [[buffer(0)]], device Element* y [[buffer(1)]],
                     constant uint& cols [[buffer(2)]], uint row [[threadgroup_position_in_grid]],
                     uint lane [[thread_position_in_threadgroup]]) {
    threadgroup float partial[THREADS];
    float sum = 0;
    for (uint col = lane; col < cols; col += THREADS) sum += float(x[ulong(row) * cols + col]);
    partial[lane] = sum;
    for (uint step = THREADS / 2; step > 0; step /= 2) {
        threadgroup_barrier(mem_flags::mem_threadgroup);
        if (lane < step) partial[lane] += partial[lane + step];
    }
    if (lane == 0) y[row] = Element(partial[0]);
}
