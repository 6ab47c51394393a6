// FAULT 1 loads and stores in place of an atomic add.

__kernel void histogram(__global const uint* x, __global uint* y, uint n) {
    const uint i = get_global_id(0);
#if FAULT
    const uint count = i < n ? y[x[i]] : 0;
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (i < n) y[x[i]] = count + 1;
#else
    if (i < n) atomic_inc(&y[x[i]]);
#endif
}
