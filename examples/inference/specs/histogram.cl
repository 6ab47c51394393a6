// Counts activations into equal bins over [lo, hi], to calibrate a quantiser. The last bin includes `hi`.
#define MAX_BINS 256

__kernel void histogram(__global const float* x, __global uint* counts, int n, int bins, float lo, float hi) {
    __local uint partial[MAX_BINS];
    const int lane = get_local_id(0), lanes = get_local_size(0);
    for (int b = lane; b < bins; b += lanes) partial[b] = 0;
    barrier(CLK_LOCAL_MEM_FENCE); // after this, the local bins are all zero

    const float scale = bins / (hi - lo);
    for (int i = get_global_id(0); i < n; i += get_global_size(0)) {
        const float v = x[i];
        if (v >= lo && v <= hi) atomic_inc(&partial[min((int)((v - lo) * scale), bins - 1)]);
    }
    barrier(CLK_LOCAL_MEM_FENCE); // after this, the local bins are complete

    for (int b = lane; b < bins; b += lanes) atomic_add(&counts[b], partial[b]);
}
