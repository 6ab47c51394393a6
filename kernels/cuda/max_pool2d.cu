// PyTorch's max_pool2d of x[planes, height, width]. The macro T is the element type, of 32 bits or fewer.
// groups = ["cdiv(numel(y), 64)"], block = [64], args = ["x", "y", "i32(batch * channels)", "i32(height)",
//     "i32(width)", "i32(kernel_size)", "i32(stride)", "i32(padding)", "i32(dilation)", "i32(ceil_mode)"]

#include <cuda_bf16.h>
#include <cuda_fp16.h>

extern "C" __global__ void max_pool2d(const T* __restrict__ x, T* __restrict__ y, int planes, int height, int width,
                                      int kernel_size, int stride, int padding, int dilation, int ceil_mode) {
    // `ceil_mode` adds a window that extends past the end, unless it would start in the padding.
    const auto windows = [=](int size) {
        const int last_start = size + 2 * padding - dilation * (kernel_size - 1) - 1 + (ceil_mode ? stride - 1 : 0);
        return min(last_start, size + padding - 1) / stride + 1;
    };
    const int out_h = windows(height), out_w = windows(width);
    const size_t index = size_t(blockIdx.x) * blockDim.x + threadIdx.x, plane = index / out_w / out_h;
    if (plane >= size_t(planes)) return;
    const int top = int(index / out_w % out_h) * stride - padding, left = int(index % out_w) * stride - padding;

    // The bits of minus infinity, since NVRTC has no <math.h> to define INFINITY.
    float largest = __uint_as_float(0xff800000u);
    for (int i = 0, row = top; i < kernel_size && row < height; i++, row += dilation) {
        if (row < 0) continue;
        const T* pixels = x + (plane * height + row) * width;
        for (int j = 0, col = left; j < kernel_size && col < width; j++, col += dilation) {
            if (col >= 0) largest = fmaxf(largest, float(pixels[col]));
        }
    }
    y[index] = T(largest);
}
