// Every header of PyTorch and pybind11 leads here. It adds the namespace `torch`, the stable ABI's names, and the macros
// that bind functions to Python.
#pragma once

// Sources rely on PyTorch's headers to bring these.
#include <cfloat>
#include <climits>
#include <cstring>
#include <functional>
#include <iostream>
#include <map>
#include <numeric>
#include <unordered_map>

#include "tensor_checks.h"

namespace torch {

using namespace at;
namespace cuda = at::cuda;
using Dtype = ScalarType;
struct NoGradGuard {};

namespace headeronly {
using namespace c10;
using IntHeaderOnlyArrayRef = IntArrayRef;
}  // namespace headeronly

namespace stable {

using at::Device, at::DeviceType, at::ScalarType, at::Tensor, at::empty_like, at::clone, at::flatten, at::narrow, at::transpose;

namespace accelerator {
using c10::DeviceGuard, c10::DeviceIndex;
inline DeviceIndex getCurrentDeviceIndex() { return at::cuda::current_device(); }
}  // namespace accelerator

inline Tensor contiguous(const Tensor& self) { return self.contiguous(); }
inline Tensor view(const Tensor& self, IntArrayRef sizes) { return self.view(sizes); }
inline Tensor reshape(const Tensor& self, IntArrayRef sizes) { return self.reshape(sizes); }
inline Tensor zero_(const Tensor& self) { return self.zero_(); }
inline Tensor fill_(const Tensor& self, double value) { return self.fill_(value); }
inline Tensor copy_(const Tensor& self, const Tensor& source, optional<bool> = nullopt) { return self.copy_(source); }
inline Tensor empty(IntArrayRef sizes, optional<ScalarType> type = nullopt, optional<Layout> = nullopt, optional<Device> device = nullopt) {
    return at::empty(sizes, TensorOptions(type.value_or(kFloat)).device(device.value_or(kCPU)));
}
inline Tensor new_empty(const Tensor& self, IntArrayRef sizes, optional<ScalarType> type = nullopt) {
    return self.new_empty(sizes, type.value_or(self.scalar_type()));
}
inline Tensor new_zeros(const Tensor& self, IntArrayRef sizes, optional<ScalarType> type = nullopt) { return new_empty(self, sizes, type).zero_(); }

}  // namespace stable
}  // namespace torch

using AOTITorchError = int32_t;
#define TORCH_ERROR_CODE_CHECK(call) TORCH_CHECK((call) == 0)
inline AOTITorchError aoti_torch_get_current_cuda_stream(int32_t, void** stream) {
    *stream = at::cuda::getCurrentCUDAStream().stream();
    return 0;
}
extern "C" AOTITorchError torch_get_current_cuda_blas_handle(void**);

namespace kernspec {
template <> inline constexpr bool is_tensor<at::Tensor> = true;
template <> inline constexpr bool is_sizes<at::IntArrayRef> = true;
template <> inline constexpr bool is_any_number<at::Scalar> = true;

// Accepts whatever a binding's body does with its module or its arguments.
struct Binding {
    template <class... Any> Binding(const Any&...) {}
    template <class... Any> Binding& def(const Any&...);
    template <class... Any> Binding& impl(const Any&...);
    template <class... Any> Binding& attr(const Any&...);
    Binding& doc();
};
}  // namespace kernspec

#ifdef KERNSPEC_EXTENSION
#include "bindings.h"
#else
#define PYBIND11_MODULE(name, variable) KERNSPEC_BINDINGS(variable)
namespace pybind11 {
using module_ = kernspec::Binding;
using arg = kernspec::Binding;
using none = kernspec::Binding;
}  // namespace pybind11
#endif

namespace pybind11 {
using module = module_;
struct gil_scoped_release {};
template <class...> struct call_guard {};
}  // namespace pybind11
namespace py = pybind11;

// The body becomes a template that nothing instantiates, so it binds nothing and links to nothing.
#define KERNSPEC_JOIN(a, b) a##b
#define KERNSPEC_NUMBERED(name, number) KERNSPEC_JOIN(name, number)
#define KERNSPEC_BINDINGS(variable) template <class Module> static void KERNSPEC_NUMBERED(kernspec_bindings_, __COUNTER__)(Module & variable)
#define TORCH_LIBRARY(name, variable) KERNSPEC_BINDINGS(variable)
#define TORCH_LIBRARY_FRAGMENT TORCH_LIBRARY
#define TORCH_LIBRARY_IMPL(name, key, variable) KERNSPEC_BINDINGS(variable)
#define STABLE_TORCH_LIBRARY TORCH_LIBRARY
#define STABLE_TORCH_LIBRARY_FRAGMENT TORCH_LIBRARY
#define STABLE_TORCH_LIBRARY_IMPL TORCH_LIBRARY_IMPL
#define TORCH_FN(function) function
#define TORCH_BOX(function) function
#define TORCH_SELECTIVE_NAME(name) name
#define TORCH_SELECTIVE_SCHEMA(schema) schema
