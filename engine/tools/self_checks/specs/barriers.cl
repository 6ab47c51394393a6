// FAULT 1 leaves out the barrier.

__kernel void reverse(__global const uint* x, __global uint* y) {
    __local uint row[256];
    const uint i = get_global_id(0), lane = get_local_id(0);
    row[lane] = x[i];
    if (!FAULT) barrier(CLK_LOCAL_MEM_FENCE);
    y[i] = row[255 - lane];
}
