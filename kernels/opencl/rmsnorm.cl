// y = x / sqrt(mean(x * x) + eps) * weight in each row. The macro T is the element type, float or double.
// groups = ["rows"], block = [64]

#define THREADS 64

__kernel __attribute__((reqd_work_group_size(THREADS, 1, 1)))
void rmsnorm(__global const T* x, __global const T* weight, __global T* y, uint cols, T eps) {
    __local T squares[THREADS];
    const uint thread = get_local_id(0);
    x += get_group_id(0) * cols;
    y += get_group_id(0) * cols;

    T own = 0;
    for (uint col = thread; col < cols; col += THREADS) own += x[col] * x[col];
    squares[thread] = own;
    barrier(CLK_LOCAL_MEM_FENCE);

    // Every thread adds up all the partial sums. That needs one barrier, where a tree reduction needs seven.
    T total = 0;
    for (uint part = 0; part < THREADS; part++) total += squares[part];
    const T scale = rsqrt(total / cols + eps);
    for (uint col = thread; col < cols; col += THREADS) y[col] = x[col] * scale * weight[col];
}
