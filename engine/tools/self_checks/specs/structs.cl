// The faulty twin moves `c` into the gap after `a`.

typedef struct { uint a; uint2 b; uint c; uint4 d; } Record;

__kernel void members(__global const uint* x, __global uint* y, uint n) {
    const uint i = get_global_id(0);
    if (i >= n) return;
    const Record record = ((__global const Record*)x)[i];
    y[i] = record.a + 3 * record.b.y + 5 * record.c + 7 * record.d.w;
}
