// FAULT 1 does all the work in the second launch, with only a group's barrier between its halves.

__kernel void raise_all(__global const uint* x, __global uint* raised, __global uint* y, uint n) {
    const uint i = get_global_id(0);
    if (!FAULT && i < n) raised[i] = x[i] + 1;
}

__kernel void mirror(__global const uint* x, __global uint* raised, __global uint* y, uint n) {
    const uint i = get_global_id(0);
    if (FAULT && i < n) raised[i] = x[i] + 1;
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (i < n) y[i] = raised[n - 1 - i];
}
