// y[r] is the dot product of row r of a and of b. The macro T is the element type, float or double.
// groups = ["cdiv(rows, 4)"], block = [32, 4]

// A work-group computes ROWS rows, with LANES threads per row.
#define LANES 32
#define ROWS 4

__kernel __attribute__((reqd_work_group_size(LANES, ROWS, 1)))
void dot_rows(__global const T* a, __global const T* b, __global T* y, uint rows, uint cols) {
    __local T partials[ROWS][LANES];
    const uint lane = get_local_id(0), slot = get_local_id(1);
    const size_t row = get_group_id(0) * ROWS + slot;

    T total = 0;
    if (row < rows) {
        for (uint col = lane; col < cols; col += LANES) total += a[row * cols + col] * b[row * cols + col];
    }
    partials[slot][lane] = total;
    barrier(CLK_LOCAL_MEM_FENCE);

    if (lane == 0 && row < rows) {
        for (uint other = 1; other < LANES; other++) total += partials[slot][other];
        y[row] = total;
    }
}
