// Rotates each pair of x[batch, heads, seq_len, head_dim] by row `offset + token` of the tables, one thread per pair.
// The macro T is the element type, float or double.
// groups = ["cdiv(numel(y) // 2, 64)"], block = [64]

__kernel void rope(__global const T* x, __global const T* cos_table, __global const T* sin_table, __global T* y,
                   uint batch, uint heads, uint seq_len, uint head_dim, uint interleaved, uint offset) {
    const uint pairs = head_dim / 2, pair = get_global_id(0) % pairs;
    const size_t row = get_global_id(0) / pairs;
    if (row >= (size_t)batch * heads * seq_len) return;

    const size_t angle = (offset + row % seq_len) * pairs + pair;
    const size_t first = row * head_dim + (interleaved ? 2 * pair : pair), second = first + (interleaved ? 1 : pairs);
    const T c = cos_table[angle], s = sin_table[angle], real = x[first], imaginary = x[second];
    y[first] = real * c - imaginary * s;
    y[second] = imaginary * c + real * s;
}
