// For blocks of 64 threads, with 1024 bytes of dynamic shared memory.
#include <cuda_runtime.h>
#include <device_launch_parameters.h>

#include <cassert>
#include <cuda/std/limits>
#include <memory>

typedef unsigned long long uint64_t;
using int64_t = long long;
#define TILE(name) __shared__ __align__(16) float name[2][64]

__constant__ int weights[2] = {3, 4};
__shared__ int at_file_scope[64];
extern __shared__ float4 dynamic[];

template <typename First, int N> struct Pair { First first[N]; };

template <typename Element> __device__ __noinline__ Element neighbour(Element value) {
    static __shared__ volatile Element slots[64];
    extern __shared__ __align__(sizeof(Element)) unsigned char bytes[];
    assert((void*)bytes == (void*)dynamic);
    slots[threadIdx.x] = value;
    __syncthreads();
    return slots[threadIdx.x ^ 63];
}

__device__ float unused_ptx(float x) {
    asm volatile("ex2.approx.f32 %0, %1;" : "=f"(x) : "f"(x));
    return x;
}

extern "C" __global__ void select(int* x) {}

extern "C" __global__ void __launch_bounds__(1 << 6, 2) check(int* __restrict__ x) {
    TILE(tile);
    __shared__ Pair<int, 64> pair, *pointer, pairs[sizeof(int) > 2 ? 2 : 1];
    alignas(8) __shared__ union { int whole; float real; } either;
    __shared__ float (*row)[64];
    row = tile;
    const int t = threadIdx.x, other = t ^ 63;
    [=] { tile[1][t] = t; }();
    at_file_scope[t] = pair.first[t] = pairs[1].first[t] = t;
    dynamic[t] = make_float4(0, 0, 0, t);
    if (t == 9) pointer = &pair, either.whole = weights[1];
    asm volatile("" ::: "memory");
    assert(neighbour(t) == other && neighbour(0.5 * t) == 0.5 * other);
    assert(tile[1][other] == other && at_file_scope[other] == other && dynamic[other].w == other);
    assert(pointer->first[other] == other && either.whole == 4 && sizeof tile == 512);
    assert(cuda::std::numeric_limits<uint64_t>::digits == 64);
    // Updates that are in order, or that change nothing, are no race.
    for (int turn = 0; turn < 64; turn++) {
        __syncthreads();
        if (t == turn) either.whole += 1;
    }
    __syncthreads();
    if (t < 2) {
        if (t == 0) either.whole += 1;
        __syncwarp(3);
        if (t == 1) either.whole += 1;
    }
    __syncthreads();
    either.whole = max(either.whole, 100);
    atomicAdd(x, 1);
}

int main() {
    int* x;
    cudaStream_t stream = 0;
    if (cudaMalloc((void**)&x, 4) != cudaSuccess) printf("%s\n", cudaGetErrorString(cudaGetLastError()));
    check<<<dim3(2 >> 0), 64, 1024, stream>>>(x);
}
