// The softmax of each row of x. The macro T is the element type, float or double.
// groups = ["rows"], block = [256]

#define THREADS 256

typedef enum { LARGEST, TOTAL } Reduction;

// Reduces `value` over the work-group to its maximum or its sum, and returns that to every thread.
T group_reduce(__local T* partials, T value, Reduction reduction) {
    const uint thread = get_local_id(0);
    partials[thread] = value;
    for (uint span = THREADS / 2; span > 0; span /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (thread < span) {
            const T own = partials[thread], other = partials[thread + span];
            partials[thread] = reduction == LARGEST ? fmax(own, other) : own + other;
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return partials[0];
}

__kernel __attribute__((reqd_work_group_size(THREADS, 1, 1)))
void softmax(__global const T* x, __global T* y, uint cols) {
    // One array for each reduction, so that none is overwritten while a slow thread still reads it.
    __local T maxima[THREADS], totals[THREADS];
    const uint thread = get_local_id(0);
    x += get_group_id(0) * cols;
    y += get_group_id(0) * cols;

    T largest = -INFINITY;
    for (uint col = thread; col < cols; col += THREADS) largest = fmax(largest, x[col]);
    largest = group_reduce(maxima, largest, LARGEST);

    T total = 0;
    for (uint col = thread; col < cols; col += THREADS) {
        const T weight = exp(x[col] - largest);
        y[col] = weight;
        total += weight;
    }
    total = group_reduce(totals, total, TOTAL);

    for (uint col = thread; col < cols; col += THREADS) y[col] /= total;
}
