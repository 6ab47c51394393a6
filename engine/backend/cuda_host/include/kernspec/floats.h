// The math functions and float intrinsics that CUDA adds to the C library.
#pragma once
#include "rounding.h"

#define KERNSPEC_REINTERPRET(name, To, From) inline To name(From value) { return kernspec::bit_cast<To>(value); }
KERNSPEC_REINTERPRET(__float_as_int, int, float)
KERNSPEC_REINTERPRET(__float_as_uint, unsigned, float)
KERNSPEC_REINTERPRET(__int_as_float, float, int)
KERNSPEC_REINTERPRET(__uint_as_float, float, unsigned)
KERNSPEC_REINTERPRET(__double_as_longlong, long long, double)
KERNSPEC_REINTERPRET(__longlong_as_double, double, long long)
KERNSPEC_REINTERPRET(__double2loint, int, double)
inline int __double2hiint(double value) { return __double_as_longlong(value) >> 32; }
inline double __hiloint2double(int high, int low) { return kernspec::bit_cast<double>(make_int2(low, high)); }

#define KERNSPEC_INTEGER_CONVERSIONS(mode, name, Integer)                                                              \
    inline Integer __float2##name##_##mode(float x) { return kernspec::to_integer<Integer>(x, kernspec::mode); }       \
    inline Integer __double2##name##_##mode(double x) { return kernspec::to_integer<Integer>(x, kernspec::mode); }     \
    inline float __##name##2float_##mode(Integer x) { return kernspec::to_float(kernspec::widen(x), kernspec::mode); }
KERNSPEC_EACH_ROUNDING(KERNSPEC_INTEGER_CONVERSIONS, int, int)
KERNSPEC_EACH_ROUNDING(KERNSPEC_INTEGER_CONVERSIONS, uint, unsigned)
KERNSPEC_EACH_ROUNDING(KERNSPEC_INTEGER_CONVERSIONS, ll, long long)
KERNSPEC_EACH_ROUNDING(KERNSPEC_INTEGER_CONVERSIONS, ull, unsigned long long)
inline double __int2double_rn(int x) { return x; }
inline double __uint2double_rn(unsigned x) { return x; }
inline double __ll2double_rn(long long x) { return x; }
inline double __ull2double_rn(unsigned long long x) { return x; }

// Computing in double is safe: a quotient or root of floats is never close enough to a float to round onto it.
#define KERNSPEC_ROUNDED_ARITHMETIC(mode, ...)                                                                  \
    inline float __double2float_##mode(double x) { return kernspec::to_float(x, kernspec::mode); }              \
    inline float __fmaf_##mode(float a, float b, float c) {                                                     \
        if (kernspec::mode == kernspec::rn) return fmaf(a, b, c);                                               \
        const double product = double(a) * b;                                                                   \
        /* Negated twice, so that terms which cancel give -0 when rounding down. */                             \
        if (kernspec::mode == kernspec::rd) return __double2float_##mode(-kernspec::odd_sum(-product, -c));     \
        return __double2float_##mode(kernspec::odd_sum(product, c));                                            \
    }                                                                                                           \
    inline float __fmaf_ieee_##mode(float a, float b, float c) { return __fmaf_##mode(a, b, c); }               \
    inline float __fadd_##mode(float a, float b) { return __fmaf_##mode(a, 1, b); }                             \
    inline float __fsub_##mode(float a, float b) { return __fadd_##mode(a, -b); }                               \
    inline float __fmul_##mode(float a, float b) { return __double2float_##mode(double(a) * b); }               \
    inline float __fdiv_##mode(float a, float b) { return __double2float_##mode(double(a) / b); }               \
    inline float __frcp_##mode(float x) { return __fdiv_##mode(1, x); }                                         \
    inline float __fsqrt_##mode(float x) { return __double2float_##mode(sqrt(double(x))); }
KERNSPEC_EACH_ROUNDING(KERNSPEC_ROUNDED_ARITHMETIC)
inline double __dadd_rn(double a, double b) { return a + b; }
inline double __dsub_rn(double a, double b) { return a - b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline double __ddiv_rn(double a, double b) { return a / b; }
inline double __drcp_rn(double x) { return 1 / x; }
inline double __dsqrt_rn(double x) { return sqrt(x); }
inline double __fma_rn(double a, double b, double c) { return fma(a, b, c); }
inline float __frsqrt_rn(float x) { return 1 / sqrt(double(x)); }
inline float __saturatef(float x) { return x > 0 ? (x < 1 ? x : 1) : 0; }
inline float fdividef(float a, float b) { return a / b; }
// The GPU multiplies by a reciprocal, which it flushes to zero.
inline float __fdividef(float a, float b) { return fabsf(b) > 0x1p126f ? a * copysignf(0, b) : a / b; }

namespace kernspec {
constexpr double pi = 3.14159265358979323846, root_two = 1.41421356237309504880;

// These go through base 2 as on a GPU, and so have a similar error and the same domain.
inline float fast_exp(float x) { return exp2f(x * 1.44269504f); }
inline float fast_exp10(float x) { return exp2f(x * 3.32192809f); }

// The linker keeps each string only if an entry point reaches a function that marks it. compile.rs looks for them.
static const char uses_fast_math[] = KERNSPEC_FAST_MATH;
static const char uses_fast_tanh[] = KERNSPEC_FAST_TANH;
KERNSPEC_INLINE float marked(const char* mark, float result) {
    __asm__ volatile("" ::"r"(mark));
    return result;
}
inline float fast_pow(float x, float y) { return marked(uses_fast_math, exp2f(y * log2f(x))); }
inline float fast_log(float x) { return marked(uses_fast_math, logf(x)); }
inline float fast_log2(float x) { return marked(uses_fast_math, log2f(x)); }
inline float fast_log10(float x) { return marked(uses_fast_math, log10f(x)); }
inline float fast_sin(float x) { return marked(uses_fast_math, sinf(x)); }
inline float fast_cos(float x) { return marked(uses_fast_math, cosf(x)); }
inline float fast_tan(float x) { return marked(uses_fast_math, tanf(x)); }
inline float fast_tanh(float x) { return marked(uses_fast_tanh, tanhf(x)); }
inline void fast_sincos(float x, float* sine, float* cosine) { *sine = fast_sin(x), *cosine = fast_cos(x); }

inline double sine_pi(double x) {
    const double turn = remainder(x, 2), size = fabs(turn);
    return copysign(sin(pi * fmin(size, 1 - size)), size == 1 ? x : turn);
}
inline double cosine_pi(double x) { return sine_pi(0.5 - fabs(remainder(x, 2))); }

inline double scaled_erfc(double x) {
    if (x < 25) return exp(x * x) * (1 + (x < -27 ? 0 : fma(x, x, -x * x))) * erfc(x);
    double fraction = x;
    for (int depth = 12; depth > 0; depth--) fraction = x + depth / 2.0 / fraction;
    return 1 / (sqrt(pi) * fraction);
}

// Newton's method. Both functions that it solves are concave, so it converges from one side.
inline double inverse_erfc(double y);
inline double inverse_erf(double y) {
    if (!(fabs(y) <= 0.5)) return copysign(inverse_erfc(1 - fabs(y)), y);
    double x = y * sqrt(pi) / 2;
    for (int step = 0; step < 6; step++) x -= (erf(x) - y) * exp(x * x) * sqrt(pi) / 2;
    return x;
}
inline double inverse_erfc(double y) {
    if (y >= 0.5) return y <= 1.5 ? inverse_erf(1 - y) : -inverse_erfc(2 - y);
    double x = sqrt(-log(y));
    for (int step = 0; step < 8 && y > 0; step++) {
        const double scaled = scaled_erfc(x);
        x += (log(scaled) - x * x - log(y)) * scaled * sqrt(pi) / 2;
    }
    return x;
}
}

// Some C libraries declare these names, so macros redirect them to the emulator's functions.
#define __expf kernspec::fast_exp
#define __exp10f kernspec::fast_exp10
#define __powf kernspec::fast_pow
#define __logf kernspec::fast_log
#define __log2f kernspec::fast_log2
#define __log10f kernspec::fast_log10
#define __sinf kernspec::fast_sin
#define __cosf kernspec::fast_cos
#define __tanf kernspec::fast_tan
#define __tanhf kernspec::fast_tanh
#define __sincosf kernspec::fast_sincos
#define rsqrt cuda_rsqrt
#define rsqrtf cuda_rsqrtf
#define exp10 cuda_exp10
#define exp10f cuda_exp10f
#define sinpi cuda_sinpi
#define sinpif cuda_sinpif
#define cospi cuda_cospi
#define cospif cuda_cospif
#define sincos cuda_sincos
#define sincosf cuda_sincosf

#define KERNSPEC_MATH(name, result)                                                     \
    inline double name(double x) { return result; }                                     \
    inline float name(float x) { return name(double(x)); }                              \
    inline float name##f(float x) { return name(x); }                                   \
    template <class Integer> std::enable_if_t<std::is_integral_v<Integer>, double> name(Integer x) { \
        return name(double(x));                                                         \
    }
KERNSPEC_MATH(rsqrt, 1 / sqrt(x))
KERNSPEC_MATH(rcbrt, 1 / cbrt(x))
KERNSPEC_MATH(exp10, pow(10.0, x))
KERNSPEC_MATH(sinpi, kernspec::sine_pi(x))
KERNSPEC_MATH(cospi, kernspec::cosine_pi(x))
KERNSPEC_MATH(erfcx, kernspec::scaled_erfc(x))
KERNSPEC_MATH(erfinv, kernspec::inverse_erf(x))
KERNSPEC_MATH(erfcinv, kernspec::inverse_erfc(x))
KERNSPEC_MATH(normcdf, erfc(-x / kernspec::root_two) / 2)
KERNSPEC_MATH(normcdfinv, -kernspec::root_two * kernspec::inverse_erfc(2 * x))

#define KERNSPEC_REAL_MATH(Real, f)                                                                              \
    inline void sincos##f(Real x, Real* sine, Real* cosine) { *sine = sin(x), *cosine = cos(x); }                \
    inline void sincospi##f(Real x, Real* sine, Real* cosine) { *sine = sinpi(x), *cosine = cospi(x); }          \
    inline Real rhypot##f(Real a, Real b) { return 1 / hypot(double(a), double(b)); }                            \
    inline Real norm3d##f(Real a, Real b, Real c) { return hypot(hypot(double(a), double(b)), double(c)); }      \
    inline Real rnorm3d##f(Real a, Real b, Real c) { return 1 / norm3d(a, b, c); }                               \
    inline Real norm4d##f(Real a, Real b, Real c, Real d) { return hypot(norm3d(a, b, c), double(d)); }          \
    inline Real rnorm4d##f(Real a, Real b, Real c, Real d) { return 1 / norm4d(a, b, c, d); }
KERNSPEC_REAL_MATH(double, )
KERNSPEC_REAL_MATH(float, f)
inline void sincos(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
inline void sincospi(float x, float* sine, float* cosine) { sincospif(x, sine, cosine); }

#define KERNSPEC_EXTREME(name, beats)                                                                       \
    template <class Left, class Right, class Common = decltype(Left() + Right())>                           \
    constexpr std::enable_if_t<std::is_arithmetic_v<Common>, Common> name(Left left, Right right) {         \
        const Common a = left, b = right;                                                                   \
        return b beats a || a != a ? b : a;                                                                 \
    }                                                                                                       \
    inline unsigned u##name(unsigned a, unsigned b) { return name(a, b); }                                  \
    inline long long ll##name(long long a, long long b) { return name(a, b); }                              \
    inline unsigned long long ull##name(unsigned long long a, unsigned long long b) { return name(a, b); }
KERNSPEC_EXTREME(min, <)
KERNSPEC_EXTREME(max, >)
