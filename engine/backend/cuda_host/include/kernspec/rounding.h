// Rounding in each of CUDA's four modes, independent of the CPU's rounding mode.
#pragma once

namespace kernspec {
enum Rounding { rn, rz, ru, rd };

#define KERNSPEC_EACH_ROUNDING(each, ...) \
    each(rn, __VA_ARGS__) each(rz, __VA_ARGS__) each(ru, __VA_ARGS__) each(rd, __VA_ARGS__)

// The bits of `value` in a format with these field widths.
template <int exponent_bits, int fraction_bits> inline unsigned encode(double value, Rounding mode) {
    constexpr int bias = (1 << (exponent_bits - 1)) - 1;
    constexpr unsigned sign_bit = 1u << (exponent_bits + fraction_bits), infinity = sign_bit - (1u << fraction_bits);
    const Bits bits = bit_cast<Bits>(value);
    const unsigned sign = bits >> 63 ? sign_bit : 0;
    if (value != value) return sign_bit - 1;
    if (value == 0 || __builtin_isinf(value)) return sign | (value == 0 ? 0 : infinity);

    const bool away = mode == (sign ? rd : ru);
    const int exponent = int(bits >> 52 & 0x7ff) - 1023 + bias;
    if (exponent > 2 * bias) return sign | (mode == rn || away ? infinity : infinity - 1);
    const int wanted_shift = 52 - fraction_bits + (exponent < 1 ? 1 - exponent : 0);
    const int shift = wanted_shift < 63 ? wanted_shift : 63;
    const Bits significand = (bits & ((1ull << 52) - 1)) | 1ull << 52;
    const Bits kept = significand >> shift, lost = significand - (kept << shift), half = 1ull << (shift - 1);
    const bool up = mode == rn ? lost + (kept & 1) > half : away && lost;
    // The leading one of `kept`, and any carry, add into the exponent.
    return sign | (((exponent < 1 ? 0 : exponent - 1) << fraction_bits) + unsigned(kept) + up);
}

// `a + b` rounded to odd, which avoids double rounding when the result is narrowed.
inline double odd_sum(double a, double b) {
    const double sum = a + b, from_b = sum - a, error = (a - (sum - from_b)) + (b - from_b);
    const Bits bits = bit_cast<Bits>(sum);
    if (error == 0 || error != error || bits & 1) return sum;
    return bit_cast<double>((error > 0) == (sum > 0) ? bits + 1 : bits - 1);
}

// A double that rounds to any narrower format as `value` itself would.
template <class Number> double widen(Number value) {
    if constexpr (std::is_integral_v<Number> && sizeof value == 8) {
        return odd_sum(double(value >> 32) * 4294967296.0, double(unsigned(value)));
    } else {
        return double(value);
    }
}

inline float to_float(double value, Rounding mode) {
    return mode == rn ? float(value) : bit_cast<float>(encode<8, 23>(value, mode));
}

// Saturates. NaN gives 0, or the top bit alone where the source or the result has 64 bits.
template <class Integer, class Real> Integer to_integer(Real value, Rounding mode) {
    constexpr Integer top_bit = Integer(1ull << (8 * sizeof(Integer) - 1));
    constexpr Integer least = std::is_signed_v<Integer> ? top_bit : 0, greatest = ~least;
    if (value != value) return sizeof(Integer) == 8 || sizeof(Real) == 8 ? top_bit : 0;
    const double wide = value;
    const double whole = mode == rn ? rint(wide) : mode == rz ? trunc(wide) : mode == ru ? ceil(wide) : floor(wide);
    return whole <= double(least) ? least : whole >= double(greatest) ? greatest : Integer(whole);
}
}
