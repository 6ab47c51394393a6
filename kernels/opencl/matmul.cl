// c[m, n] = a[m, k] * b[k, n], row-major. The macro T is the element type, float or double.
// groups = ["cdiv(n, 16)", "cdiv(m, 16)"], block = [16, 16]

#define TILE 16

__kernel __attribute__((reqd_work_group_size(TILE, TILE, 1)))
void matmul(__global const T* a, __global const T* b, __global T* c, uint m, uint n, uint k) {
    __local T a_tile[TILE][TILE], b_tile[TILE][TILE];
    const uint across = get_local_id(0), down = get_local_id(1);
    const size_t col = get_global_id(0), row = get_global_id(1);

    T total = 0;
    // Threads outside c must not return early: they load part of each tile, and must reach the barriers.
    for (size_t depth = 0; depth < k; depth += TILE) {
        a_tile[down][across] = row < m && depth + across < k ? a[row * k + depth + across] : 0;
        b_tile[down][across] = col < n && depth + down < k ? b[(depth + down) * n + col] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);

        for (uint i = 0; i < TILE; i++) total += a_tile[down][i] * b_tile[i][across];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (row < m && col < n) c[row * n + col] = total;
}
