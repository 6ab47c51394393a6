// y = (x - mean) / sqrt(variance + eps) * weight + bias in each row, with the biased variance.
// The macro T is the element type, float or double.
// groups = ["rows"], block = [256]

#define THREADS 256

// Sums `value` over the work-group, and returns the sum to every thread.
T group_sum(__local T* partials, T value) {
    const uint thread = get_local_id(0);
    partials[thread] = value;
    for (uint span = THREADS / 2; span > 0; span /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (thread < span) partials[thread] += partials[thread + span];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const T result = partials[0];
    // No thread may overwrite the shared array until every thread has read it.
    barrier(CLK_LOCAL_MEM_FENCE);
    return result;
}

__kernel __attribute__((reqd_work_group_size(THREADS, 1, 1)))
void layernorm(__global const T* x, __global const T* weight, __global const T* bias, __global T* y, uint cols, T eps) {
    __local T partials[THREADS];
    const uint thread = get_local_id(0);
    const size_t start = get_group_id(0) * cols;

    T total = 0;
    for (uint col = thread; col < cols; col += THREADS) total += x[start + col];
    const T mean = group_sum(partials, total) / cols;

    // The variance takes a second pass, because E[x^2] - E[x]^2 cancels when the mean is large.
    T squares = 0;
    for (uint col = thread; col < cols; col += THREADS) {
        const T deviation = x[start + col] - mean;
        squares += deviation * deviation;
    }
    const T scale = rsqrt(group_sum(partials, squares) / cols + eps);

    for (uint col = thread; col < cols; col += THREADS) {
        y[start + col] = (x[start + col] - mean) * scale * weight[col] + bias[col];
    }
}
