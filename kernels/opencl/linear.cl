// y[rows, out_features] = x[rows, in_features] * transpose(weight[out_features, in_features]) + bias.
// The macro T is the element type, float or double.
// groups = ["cdiv(out_features, 16)", "cdiv(rows, 16)"], block = [8, 8]

// A work-group computes TILE x TILE outputs. Each thread computes SHARE x SHARE of them.
#define TILE 16
#define SIDE 8
#define SHARE (TILE / SIDE)

// Rows are padded to an odd length, so that reading a column causes no bank conflicts.
typedef T TileRow[TILE + 1];

// Copies the tile that starts at matrix[top][left]. Elements outside the matrix are zero.
void load_tile(__local TileRow* tile, __global const T* matrix, uint rows, uint cols, size_t top, uint left) {
    for (uint i = get_local_id(1); i < TILE; i += SIDE) {
        for (uint j = get_local_id(0); j < TILE; j += SIDE) {
            tile[i][j] = top + i < rows && left + j < cols ? matrix[(top + i) * cols + left + j] : 0;
        }
    }
}

__kernel __attribute__((reqd_work_group_size(SIDE, SIDE, 1)))
void linear(__global const T* x, __global const T* weight, __global const T* bias, __global T* y, uint rows,
            uint in_features, uint out_features) {
    __local TileRow x_tile[TILE], weight_tile[TILE];
    const uint across = get_local_id(0), down = get_local_id(1);
    const size_t first_output = get_group_id(0) * TILE, first_row = get_group_id(1) * TILE;

    T totals[SHARE][SHARE] = {{0}};
    for (uint depth = 0; depth < in_features; depth += TILE) {
        load_tile(x_tile, x, rows, in_features, first_row, depth);
        load_tile(weight_tile, weight, out_features, in_features, first_output, depth);
        barrier(CLK_LOCAL_MEM_FENCE);

        for (uint input = 0; input < TILE; input++) {
            for (uint i = 0; i < SHARE; i++) {
                const T value = x_tile[down + i * SIDE][input];
                for (uint j = 0; j < SHARE; j++) totals[i][j] += value * weight_tile[across + j * SIDE][input];
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    for (uint i = 0; i < SHARE; i++) {
        for (uint j = 0; j < SHARE; j++) {
            const size_t row = first_row + down + i * SIDE, output = first_output + across + j * SIDE;
            if (row < rows && output < out_features) y[row * out_features + output] = totals[i][j] + bias[output];
        }
    }
}
