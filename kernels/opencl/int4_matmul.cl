// y = x[rows, in_features] * transpose(weight[out_features, in_features] * scales), with one scale for each block_size
// weights. A byte holds two signed weights, low nibble first, and block_size is a multiple of eight.
// The macro T is the element type, float.
// groups = ["cdiv(out_features, 8)", "rows"], block = [8, 8]

// A work-group computes OUTPUTS outputs of one row, with LANES threads per output, eight weights at a time.
#define LANES 8
#define OUTPUTS 8

float4 signed_nibbles(int4 nibbles) { return convert_float4((nibbles ^ 8) - 8); }

__kernel __attribute__((reqd_work_group_size(LANES, OUTPUTS, 1)))
void int4_matmul(__global const T* x, __global const uchar* weight, __global const T* scales, __global T* y,
                 uint in_features, uint out_features, uint block_size) {
    __local T partials[OUTPUTS][LANES];
    const uint lane = get_local_id(0), slot = get_local_id(1);
    const size_t row = get_group_id(1), output = get_group_id(0) * OUTPUTS + slot;

    T total = 0;
    for (uint input = 8 * lane; output < out_features && input < in_features; input += 8 * LANES) {
        const size_t place = output * in_features + input;
        const int4 bytes = convert_int4(vload4(0, weight + place / 2));
        const float8 values = vload8(0, x + row * in_features + input);
        const T unscaled = dot(values.even, signed_nibbles(bytes & 15)) + dot(values.odd, signed_nibbles(bytes >> 4));
        total += unscaled * scales[place / block_size];
    }
    partials[slot][lane] = total;
    barrier(CLK_LOCAL_MEM_FENCE);

    if (lane != 0 || output >= out_features) return;
    for (uint other = 1; other < LANES; other++) total += partials[slot][other];
    y[row * out_features + output] = total;
}
