// The faulty twin moves `c` into the gap after `a`.

typedef struct { unsigned a; uint2 b; unsigned c; uint4 d; } Record;

extern "C" __global__ void members(const unsigned* x, unsigned* y, unsigned n) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const Record record = ((const Record*)x)[i];
    y[i] = record.a + 3 * record.b.y + 5 * record.c + 7 * record.d.w;
}
