// PyTorch's conv2d: x[batch, in_channels, height, width] with
// weight[out_channels, in_channels / groups, kernel_h, kernel_w], plus bias[out_channels].
// The macro T is the element type.
// groups = ["cdiv(numel(y), 64)"], block = [64], args = ["x", "weight", "bias", "y", "i32(batch)", "i32(in_channels)",
//     "i32(out_channels)", "i32(height)", "i32(width)", "i32(kernel_h)", "i32(kernel_w)", "i32(stride)",
//     "i32(padding)", "i32(dilation)", "i32(groups)"]

#include <cuda_bf16.h>
#include <cuda_fp16.h>

// Arithmetic is in float, or in double if T is double.
template <typename Element> struct Widened { using Type = float; };
template <> struct Widened<double> { using Type = double; };
using Real = Widened<T>::Type;

// The output's length along one axis: zero if the filter does not fit in the padded input.
__device__ int output_size(int input, int kernel, int stride, int padding, int dilation) {
    const int slack = input + 2 * padding - dilation * (kernel - 1) - 1;
    return slack >= 0 ? slack / stride + 1 : 0;
}

extern "C" __global__ void conv2d(const T* __restrict__ x, const T* __restrict__ weight, const T* __restrict__ bias,
                                  T* __restrict__ y, int batch, int in_channels, int out_channels, int height,
                                  int width, int kernel_h, int kernel_w, int stride, int padding, int dilation,
                                  int groups) {
    const int out_h = output_size(height, kernel_h, stride, padding, dilation);
    const int out_w = output_size(width, kernel_w, stride, padding, dilation);
    const size_t index = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (index >= size_t(batch) * out_channels * out_h * out_w) return;
    const int out_col = index % out_w;
    const int out_row = index / out_w % out_h;
    const int out_channel = index / out_w / out_h % out_channels;
    const int image = index / out_w / out_h / out_channels;

    const int group_channels = in_channels / groups;
    const int group = out_channel / (out_channels / groups);
    x += (size_t(image) * in_channels + group * group_channels) * height * width;
    weight += size_t(out_channel) * group_channels * kernel_h * kernel_w;

    Real total = 0;
    for (int channel = 0; channel < group_channels; channel++) {
        for (int tap_row = 0; tap_row < kernel_h; tap_row++) {
            const int row = out_row * stride + tap_row * dilation - padding;
            if (row < 0 || row >= height) continue;
            const T* pixels = x + (size_t(channel) * height + row) * width;
            const T* taps = weight + (channel * kernel_h + tap_row) * kernel_w;
            for (int tap_col = 0; tap_col < kernel_w; tap_col++) {
                const int col = out_col * stride + tap_col * dilation - padding;
                if (col >= 0 && col < width) total += Real(pixels[col]) * Real(taps[tap_col]);
            }
        }
    }
    y[index] = T(total + Real(bias[out_channel]));
}
