// A four-step FFT. x is viewed as a matrix [2^high, 2^low], of at most 1024 a side. In `columns`, each workgroup
// transforms one column in local memory and applies the twiddle factors. In `rows`, each transforms one row.

float2 times(float2 a, float2 b) { return (float2)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }

// Reads 2^bits elements that lie `stride` apart into `line`, and transforms them in place.
// `roots` holds 2^all twiddle factors.
void transform(__global const float2* from, uint stride, __global const float2* roots, uint all, uint bits,
               __local float2* line) {
    for (uint index = get_local_id(0); index < 1u << bits; index += get_local_size(0)) {
        uint reversed = 0;
        for (uint bit = 0; bit < bits; bit++) reversed = 2 * reversed + (index >> bit & 1);
        line[reversed] = from[index * stride];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint stage = 0; stage < bits; stage++) {
        for (uint pair = get_local_id(0); pair < 1u << (bits - 1); pair += get_local_size(0)) {
            const uint span = 1u << stage, place = pair & (span - 1), first = 2 * pair - place;
            const float2 a = line[first], b = times(line[first + span], roots[place << (all - 1 - stage)]);
            line[first] = a + b;
            line[first + span] = a - b;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}

__kernel void columns(__global const float2* x, __global const float2* roots, __global float2* turned, uint high,
                      uint low) {
    __local float2 line[1024];
    const uint col = get_group_id(0);
    transform(x + col, 1u << low, roots, high + low, high, line);
    for (uint row = get_local_id(0); row < 1u << high; row += get_local_size(0)) {
        turned[(row << low) + col] = times(line[row], roots[row * col]);
    }
}

__kernel void rows(__global const float2* turned, __global const float2* roots, __global float2* y, uint high, uint low) {
    __local float2 line[1024];
    const uint row = get_group_id(0);
    transform(turned + (row << low), 1, roots, high + low, low, line);
    for (uint col = get_local_id(0); col < 1u << low; col += get_local_size(0)) y[(col << high) + row] = line[col];
}
