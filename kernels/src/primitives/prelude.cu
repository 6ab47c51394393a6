// What the primitives need of CUDA C++.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define KERNEL extern "C" __global__
#define FUNCTION static __device__ inline
#define GLOBAL
#define FIRST_ELEMENT (int)(blockIdx.x * blockDim.x + threadIdx.x)
#define ALL_THREADS (int)(gridDim.x * blockDim.x)

typedef long long Cell;
typedef unsigned long long Bits;

#if IS_DOUBLE
typedef double Real;
FUNCTION Real real(Cell cell) { return __longlong_as_double(cell); }
FUNCTION Cell cell(Real value) { return __double_as_longlong(value); }
#else
typedef float Real;
FUNCTION Real real(Cell cell) { return __uint_as_float((unsigned)cell); }
FUNCTION Cell cell(Real value) { return __float_as_uint(value); }
#endif

FUNCTION float from_f32(unsigned bits) { return __uint_as_float(bits); }
FUNCTION unsigned to_f32(float value) { return __float_as_uint(value); }
FUNCTION float from_f16(unsigned short bits) { return __half2float(__ushort_as_half(bits)); }
FUNCTION unsigned short to_f16(float value) { return __half_as_ushort(__float2half_rn(value)); }
FUNCTION unsigned short to_bf16(float value) { return __bfloat16_as_ushort(__float2bfloat16_rn(value)); }
FUNCTION int popcount(Bits bits) { return __popcll(bits); }

