// The two 8-bit floats, their pairs and fours, and their conversions. They have no arithmetic.
#pragma once
#pragma GCC system_header
#include "cuda_bf16.h"

typedef unsigned char __nv_fp8_storage_t;
typedef unsigned short __nv_fp8x2_storage_t;
typedef unsigned __nv_fp8x4_storage_t;
enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };

#define KERNSPEC_HOW __nv_saturation_t saturation, __nv_fp8_interpretation_t format

inline __nv_fp8_storage_t __nv_cvt_double_to_fp8(double value, KERNSPEC_HOW) {
    if (value != value) return 0x7f;
    // E4M3 has numbers in its top binade too, so it is encoded with an exponent bit to spare.
    const unsigned size = format == __NV_E4M3 ? kernspec::encode<5, 3>(fabs(value) / 256, kernspec::rn)
                                              : kernspec::encode<5, 2>(fabs(value), kernspec::rn);
    const unsigned most = (format == __NV_E4M3 ? 0x7f : 0x7c) - (saturation == __NV_SATFINITE);
    return (__builtin_signbit(value) ? 0x80 : 0) | (size < most ? size : most);
}

#define KERNSPEC_FROM_NUMBER(name, Number, name2, Pair, Value, Value2)                                      \
    inline __nv_fp8x2_storage_t __nv_cvt_##name2##_to_fp8x2(Pair pair, KERNSPEC_HOW) {                      \
        const Value2 both = pair;                                                                           \
        return __nv_cvt_double_to_fp8(Value(both.x), saturation, format) |                                  \
               __nv_cvt_double_to_fp8(Value(both.y), saturation, format) << 8;                              \
    }                                                                                                       \
    inline __nv_fp8_storage_t __nv_cvt_##name##_to_fp8(Number value, KERNSPEC_HOW) {                        \
        return __nv_cvt_double_to_fp8(Value(value), saturation, format);                                    \
    }
KERNSPEC_FROM_NUMBER(float, float, float2, float2, float, float2)
KERNSPEC_FROM_NUMBER(halfraw, __half_raw, halfraw2, __half2_raw, __half, __half2)
KERNSPEC_FROM_NUMBER(bfloat16raw, __nv_bfloat16_raw, bfloat16raw2, __nv_bfloat162_raw, __nv_bfloat16, __nv_bfloat162)

inline __half_raw __nv_cvt_fp8_to_halfraw(__nv_fp8_storage_t bits, __nv_fp8_interpretation_t format) {
    if (format == __NV_E5M2) return {(unsigned short)(bits << 8)};
    if ((bits & 0x7f) == 0x7f) return {0x7fff};
    return __half(__half::decode((bits & 0x80) << 8 | (bits & 0x7f) << 7) * 256);
}

inline __half2_raw __nv_cvt_fp8x2_to_halfraw2(__nv_fp8x2_storage_t bits, __nv_fp8_interpretation_t format) {
    return {__nv_cvt_fp8_to_halfraw(bits, format).x, __nv_cvt_fp8_to_halfraw(bits >> 8, format).x};
}

#define KERNSPEC_FP8(One, Two, Four, format, name)                                                          \
    struct One {                                                                                            \
        __nv_fp8_storage_t __x;                                                                             \
        One() = default;                                                                                    \
        template <class Number, class = decltype(double(std::declval<Number>()))>                           \
        explicit One(Number value) : __x(__nv_cvt_double_to_fp8(double(value), __NV_SATFINITE, format)) {}  \
        explicit operator __half() const { return __nv_cvt_fp8_to_halfraw(__x, format); }                   \
        explicit operator __nv_bfloat16() const { return float(*this); }                                    \
        template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>                     \
        explicit operator Number() const { return Number(operator __half()); }                              \
    };                                                                                                      \
    struct Two {                                                                                            \
        __nv_fp8x2_storage_t __x;                                                                           \
        Two() = default;                                                                                    \
        explicit Two(float2 pair) : __x(__nv_cvt_float2_to_fp8x2(pair, __NV_SATFINITE, format)) {}          \
        explicit Two(__half2 pair) : Two(__half22float2(pair)) {}                                           \
        explicit Two(__nv_bfloat162 pair) : Two(__bfloat1622float2(pair)) {}                                \
        explicit operator __half2() const { return __nv_cvt_fp8x2_to_halfraw2(__x, format); }               \
        explicit operator float2() const { return __half22float2(operator __half2()); }                     \
    };                                                                                                      \
    struct Four {                                                                                           \
        __nv_fp8x4_storage_t __x;                                                                           \
        Four() = default;                                                                                   \
        explicit Four(float4 a) : __x(Two(float2{a.x, a.y}).__x | unsigned(Two(float2{a.z, a.w}).__x) << 16) {} \
        explicit operator float4() const {                                                                  \
            const __half2 low = __nv_cvt_fp8x2_to_halfraw2(__x, format);                                    \
            const __half2 high = __nv_cvt_fp8x2_to_halfraw2(__x >> 16, format);                             \
            return {low.x, low.y, high.x, high.y};                                                          \
        }                                                                                                   \
    };                                                                                                      \
    template <> struct kernspec::Lanes<One> {                                                               \
        static constexpr const char* dtype = name;                                                          \
        static constexpr unsigned count = 1;                                                                \
    };                                                                                                      \
    KERNSPEC_LANES(Two, One, 2)                                                                             \
    KERNSPEC_LANES(Four, One, 4)
KERNSPEC_FP8(__nv_fp8_e4m3, __nv_fp8x2_e4m3, __nv_fp8x4_e4m3, __NV_E4M3, "f8e4m3")
KERNSPEC_FP8(__nv_fp8_e5m2, __nv_fp8x2_e5m2, __nv_fp8x4_e5m2, __NV_E5M2, "f8e5m2")
