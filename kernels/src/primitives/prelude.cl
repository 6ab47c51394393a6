// What the primitives need of OpenCL C.

#define KERNEL __kernel
#define FUNCTION static inline
#define GLOBAL __global
#define FIRST_ELEMENT (int)get_global_id(0)
#define ALL_THREADS (int)get_global_size(0)

typedef long Cell;
typedef ulong Bits;

#if IS_DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double Real;
FUNCTION Real real(Cell cell) { return as_double(cell); }
FUNCTION Cell cell(Real value) { return as_long(value); }
#else
typedef float Real;
FUNCTION Real real(Cell cell) { return as_float((uint)cell); }
FUNCTION Cell cell(Real value) { return as_uint(value); }
#endif

FUNCTION float from_f32(uint bits) { return as_float(bits); }
FUNCTION uint to_f32(float value) { return as_uint(value); }
FUNCTION float from_f16(ushort bits) { return vload_half(0, (const half*)&bits); }

FUNCTION ushort to_f16(float value) {
    ushort bits;
    vstore_half_rte(value, 0, (half*)&bits);
    return bits;
}

FUNCTION ushort to_bf16(float value) {
    const uint bits = as_uint(value);
    return isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

