// PyTorch's conv2d: x[batch, in_channels, height, width] with
// weight[out_channels, in_channels / groups, kernel_h, kernel_w], plus bias[out_channels].
// The macro T is the element type, float or double.
// groups = ["cdiv(numel(y), 64)"], block = [64]

// The output's length along one axis: zero if the filter does not fit in the padded input.
int output_size(int input, int taps, int stride, int padding, int dilation) {
    const int slack = input + 2 * padding - dilation * (taps - 1) - 1;
    return slack < 0 ? 0 : slack / stride + 1;
}

__kernel void conv2d(__global const T* x, __global const T* weight, __global const T* bias, __global T* y, int batch,
                     int in_channels, int out_channels, int height, int width, int kernel_h, int kernel_w, int stride,
                     int padding, int dilation, int groups) {
    const int out_h = output_size(height, kernel_h, stride, padding, dilation);
    const int out_w = output_size(width, kernel_w, stride, padding, dilation);
    const int index = get_global_id(0);
    if (index >= batch * out_channels * out_h * out_w) return;

    const int plane = index / (out_h * out_w), pixel = index % (out_h * out_w);
    const int image = plane / out_channels, filter = plane % out_channels;
    const int top = pixel / out_w * stride - padding, left = pixel % out_w * stride - padding;
    const int depth = in_channels / groups;
    x += (image * in_channels + filter / (out_channels / groups) * depth) * height * width;
    weight += filter * depth * kernel_h * kernel_w;

    T total = 0;
    for (int channel = 0; channel < depth; channel++) {
        for (int i = 0, row = top; i < kernel_h; i++, row += dilation) {
            if (row < 0 || row >= height) continue;
            for (int j = 0, col = left; j < kernel_w; j++, col += dilation) {
                if (col < 0 || col >= width) continue;
                total += x[(channel * height + row) * width + col] * weight[(channel * kernel_h + i) * kernel_w + j];
            }
        }
    }
    y[index] = total + bias[filter];
}
