// PyTorch's max_pool2d of x[batch, channels, height, width]. The macro T is the element type, float or double.
// groups = ["cdiv(numel(y), 64)"], block = [64]

__kernel void max_pool2d(__global const T* x, __global T* y, int batch, int channels, int height, int width,
                         int kernel_size, int stride, int padding, int dilation, int ceil_mode) {
    const int2 size = (int2)(width, height);
    const int reach = dilation * (kernel_size - 1) + 1;
    // `ceil_mode` adds a window that extends past the end, unless it would start in the padding.
    const int2 last_start = size + 2 * padding - reach + (ceil_mode ? stride - 1 : 0);
    const int2 windows = min(last_start, size + padding - 1) / stride + 1;

    const int index = get_global_id(0), plane = index / (windows.x * windows.y);
    if (plane >= batch * channels) return;
    const int top = index / windows.x % windows.y * stride - padding, left = index % windows.x * stride - padding;
    x += (size_t)plane * height * width;

    T largest = -INFINITY;
    for (int row = top; row < min(top + reach, height); row += dilation) {
        for (int col = left; col < min(left + reach, width); col += dilation) {
            if (row >= 0 && col >= 0) largest = fmax(largest, x[row * width + col]);
        }
    }
    y[index] = largest;
}
