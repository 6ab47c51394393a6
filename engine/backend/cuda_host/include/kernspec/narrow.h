// One 16-bit float type, its pair, and their arithmetic. Included once for each, with these defined:
//   KERNSPEC_ONE, KERNSPEC_TWO       the types, such as __half and __half2
//   KERNSPEC_WORD                    the type's word in function names, such as half
//   KERNSPEC_DTYPE                   its dtype's name
//   KERNSPEC_EXPONENT_BITS
// Every result is computed in double, where it is exact or rounds the same way, and then rounded once.

#define KERNSPEC_PASTE(a, b, c, d, e) a##b##c##d##e
#define KERNSPEC_NAME(a, b, c, d, e) KERNSPEC_PASTE(a, b, c, d, e)
#define KERNSPEC_WITH_WORD(before, after) KERNSPEC_NAME(before, KERNSPEC_WORD, after, , )
#define KERNSPEC_WITH_WORDS(before, between, after) KERNSPEC_NAME(before, KERNSPEC_WORD, between, KERNSPEC_WORD, after)
#define KERNSPEC_RAW(Type) KERNSPEC_NAME(Type, _raw, , , )
#define One KERNSPEC_ONE
#define Two KERNSPEC_TWO

struct KERNSPEC_RAW(One) { unsigned short x; };
struct alignas(4) KERNSPEC_RAW(Two) { unsigned short x, y; };

struct One {
    One() = default;
    constexpr One(KERNSPEC_RAW(One) raw) : bits(raw.x) {}
    template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
    One(Number value, kernspec::Rounding mode = kernspec::rn)
        : bits(kernspec::encode<KERNSPEC_EXPONENT_BITS, 15 - KERNSPEC_EXPONENT_BITS>(kernspec::widen(value), mode)) {}
    template <class Narrow, class = std::enable_if_t<std::is_class_v<Narrow>>, class = decltype(&Narrow::decode)>
    explicit One(Narrow other) : One(float(other)) {}
    // Templates, so that the type stays trivial to copy.
    template <class = void> One(const volatile One& other) : bits(other.bits) {}
    template <class = void> void operator=(One other) volatile { bits = other.bits; }

    operator KERNSPEC_RAW(One)() const { return {bits}; }
    operator float() const { return decode(bits); }
    operator float() const volatile { return decode(bits); }
    // Unlike a cast from `float`, these saturate.
    template <class Integer, class = std::enable_if_t<std::is_integral_v<Integer> && !std::is_same_v<Integer, bool>>>
    operator Integer() const { return kernspec::to_integer<Integer>(decode(bits), kernspec::rz); }

    static float decode(unsigned bits) {
        if (KERNSPEC_EXPONENT_BITS == 8) return __uint_as_float(bits << 16);
        const unsigned sign = (bits & 0x8000) << 16, size = bits & 0x7fff;
        if (size < 0x400) return __uint_as_float(sign | __float_as_uint(size * 0x1p-24f));
        return __uint_as_float(sign | ((size << 13) + (size < 0x7c00 ? 0x38000000 : 0x70000000)));
    }

private:
    unsigned short bits;
};

struct alignas(4) Two {
    One x, y;
    Two() = default;
    constexpr Two(One x, One y) : x(x), y(y) {}
    constexpr Two(KERNSPEC_RAW(Two) raw) : x(KERNSPEC_RAW(One){raw.x}), y(KERNSPEC_RAW(One){raw.y}) {}
    operator KERNSPEC_RAW(Two)() const { return kernspec::bit_cast<KERNSPEC_RAW(Two)>(*this); }
};

template <> struct kernspec::Lanes<One> {
    static constexpr const char* dtype = KERNSPEC_DTYPE;
    static constexpr unsigned count = 1;
};
KERNSPEC_LANES(Two, One, 2)

inline float KERNSPEC_WITH_WORD(__, 2float)(One a) { return a; }
inline One KERNSPEC_WITH_WORD(__float2, )(float a) { return a; }
inline One KERNSPEC_WITH_WORD(__double2, )(double a) { return a; }
inline Two KERNSPEC_WITH_WORD(__float2, 2_rn)(float a) { return {a, a}; }
inline Two KERNSPEC_WITH_WORD(__floats2, 2_rn)(float a, float b) { return {a, b}; }
inline Two KERNSPEC_WITH_WORD(__float22, 2_rn)(float2 a) { return {a.x, a.y}; }
inline float2 KERNSPEC_WITH_WORD(__, 22float2)(Two a) { return {a.x, a.y}; }
inline Two KERNSPEC_WITH_WORDS(__, 2, 2)(One a) { return {a, a}; }
inline Two KERNSPEC_WITH_WORD(make_, 2)(One a, One b) { return {a, b}; }
inline Two KERNSPEC_WITH_WORD(__halves2, 2)(One a, One b) { return {a, b}; }
inline One KERNSPEC_WITH_WORD(__low2, )(Two a) { return a.x; }
inline One KERNSPEC_WITH_WORD(__high2, )(Two a) { return a.y; }
inline Two KERNSPEC_WITH_WORD(__low2, 2)(Two a) { return {a.x, a.x}; }
inline Two KERNSPEC_WITH_WORD(__high2, 2)(Two a) { return {a.y, a.y}; }
inline Two KERNSPEC_WITH_WORD(__lows2, 2)(Two a, Two b) { return {a.x, b.x}; }
inline Two KERNSPEC_WITH_WORD(__highs2, 2)(Two a, Two b) { return {a.y, b.y}; }
inline Two __lowhigh2highlow(Two a) { return {a.y, a.x}; }
inline float __low2float(Two a) { return a.x; }
inline float __high2float(Two a) { return a.y; }
KERNSPEC_REINTERPRET(KERNSPEC_WITH_WORD(__, _as_short), short, One)
KERNSPEC_REINTERPRET(KERNSPEC_WITH_WORD(__, _as_ushort), unsigned short, One)
KERNSPEC_REINTERPRET(KERNSPEC_WITH_WORD(__short_as_, ), One, short)
KERNSPEC_REINTERPRET(KERNSPEC_WITH_WORD(__ushort_as_, ), One, unsigned short)

#define KERNSPEC_FROM(mode, name, Number) \
    inline One KERNSPEC_WITH_WORD(__##name##2, _##mode)(Number a) { return One(a, kernspec::mode); }
#define KERNSPEC_TO(mode, name, Integer)                               \
    inline Integer KERNSPEC_WITH_WORD(__, 2##name##_##mode)(One a) {   \
        return kernspec::to_integer<Integer, float>(a, kernspec::mode); \
    }
#define KERNSPEC_BOTH_WAYS(...) \
    KERNSPEC_EACH_ROUNDING(KERNSPEC_FROM, __VA_ARGS__) KERNSPEC_EACH_ROUNDING(KERNSPEC_TO, __VA_ARGS__)
KERNSPEC_EACH_ROUNDING(KERNSPEC_FROM, float, float)
KERNSPEC_BOTH_WAYS(short, short)
KERNSPEC_BOTH_WAYS(ushort, unsigned short)
KERNSPEC_BOTH_WAYS(int, int)
KERNSPEC_BOTH_WAYS(uint, unsigned)
KERNSPEC_BOTH_WAYS(ll, long long)
KERNSPEC_BOTH_WAYS(ull, unsigned long long)
KERNSPEC_TO(rz, char, signed char)
KERNSPEC_TO(rz, uchar, unsigned char)

#define KERNSPEC_UNARY(one, two, result)                                 \
    inline One one(One operand) { const double a = operand; return result; } \
    inline Two two(Two a) { return {one(a.x), one(a.y)}; }
#define KERNSPEC_FUNCTION(name, result) KERNSPEC_UNARY(h##name, h2##name, result)
KERNSPEC_UNARY(__hneg, __hneg2, -a) KERNSPEC_UNARY(__habs, __habs2, fabs(a))
KERNSPEC_FUNCTION(sqrt, sqrt(a)) KERNSPEC_FUNCTION(rcp, 1 / a) KERNSPEC_UNARY(hrsqrt, h2rsqrt, 1 / sqrt(a))
KERNSPEC_FUNCTION(exp, exp(a)) KERNSPEC_FUNCTION(exp2, exp2(a)) KERNSPEC_UNARY(hexp10, h2exp10, exp10(a))
KERNSPEC_FUNCTION(log, log(a)) KERNSPEC_FUNCTION(log2, log2(a)) KERNSPEC_FUNCTION(log10, log10(a))
KERNSPEC_FUNCTION(sin, sin(a)) KERNSPEC_FUNCTION(cos, cos(a))
KERNSPEC_FUNCTION(tanh, tanh(a)) KERNSPEC_FUNCTION(tanh_approx, tanh(a))
KERNSPEC_FUNCTION(floor, floor(a)) KERNSPEC_FUNCTION(ceil, ceil(a))
KERNSPEC_FUNCTION(trunc, trunc(a)) KERNSPEC_FUNCTION(rint, rint(a))

#define KERNSPEC_BINARY(one, two, result)                                              \
    inline One one(One left, One right) { const double a = left, b = right; return result; } \
    inline Two two(Two a, Two b) { return {one(a.x, b.x), one(a.y, b.y)}; }
#define KERNSPEC_ARITHMETIC(name, result)                       \
    KERNSPEC_BINARY(__h##name, __h##name##2, result)            \
    KERNSPEC_BINARY(__h##name##_rn, __h##name##2_rn, result)    \
    KERNSPEC_BINARY(__h##name##_sat, __h##name##2_sat, __saturatef(One(result)))
KERNSPEC_ARITHMETIC(add, a + b) KERNSPEC_ARITHMETIC(sub, a - b) KERNSPEC_ARITHMETIC(mul, a * b)
KERNSPEC_BINARY(__hdiv, __h2div, a / b)
KERNSPEC_BINARY(__hmax, __hmax2, a == b && signbit(a) ? b : max(a, b))
KERNSPEC_BINARY(__hmin, __hmin2, a == b && signbit(b) ? b : min(a, b))
KERNSPEC_BINARY(__hmax_nan, __hmax2_nan, isunordered(a, b) ? NAN : float(__hmax(left, right)))
KERNSPEC_BINARY(__hmin_nan, __hmin2_nan, isunordered(a, b) ? NAN : float(__hmin(left, right)))

#define KERNSPEC_FMA(suffix, result)                                                           \
    inline One __hfma##suffix(One a, One b, One c) {                                           \
        const One sum = kernspec::odd_sum(double(a) * double(b), c);                           \
        return result;                                                                         \
    }                                                                                          \
    inline Two __hfma2##suffix(Two a, Two b, Two c) {                                          \
        return {__hfma##suffix(a.x, b.x, c.x), __hfma##suffix(a.y, b.y, c.y)};                 \
    }
KERNSPEC_FMA(, sum) KERNSPEC_FMA(_sat, __saturatef(sum)) KERNSPEC_FMA(_relu, float(sum) < 0 ? One(0) : sum)
inline Two __hcmadd(Two a, Two b, Two c) {
    return {__hfma(__hneg(a.y), b.y, __hfma(a.x, b.x, c.x)), __hfma(a.y, b.x, __hfma(a.x, b.y, c.y))};
}

#define KERNSPEC_COMPARISON(name, holds)                                                                    \
    inline bool __h##name(One left, One right) { const float a = left, b = right; return holds; }           \
    inline Two __h##name##2(Two a, Two b) { return {__h##name(a.x, b.x), __h##name(a.y, b.y)}; }            \
    inline bool __hb##name##2(Two a, Two b) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); }          \
    inline unsigned __h##name##2_mask(Two a, Two b) {                                                       \
        return __h##name(a.x, b.x) * 0xffffu | __h##name(a.y, b.y) * 0xffff0000u;                           \
    }
#define KERNSPEC_COMPARISONS(name, holds) \
    KERNSPEC_COMPARISON(name, holds) KERNSPEC_COMPARISON(name##u, holds || isunordered(a, b))
KERNSPEC_COMPARISONS(eq, a == b) KERNSPEC_COMPARISONS(ne, a < b || a > b) KERNSPEC_COMPARISONS(lt, a < b)
KERNSPEC_COMPARISONS(le, a <= b) KERNSPEC_COMPARISONS(gt, a > b) KERNSPEC_COMPARISONS(ge, a >= b)
inline bool __hisnan(One a) { return isnan(float(a)); }
inline Two __hisnan2(Two a) { return {__hisnan(a.x), __hisnan(a.y)}; }
inline int __hisinf(One a) { return isinf(float(a)) ? (float(a) < 0 ? -1 : 1) : 0; }

#define KERNSPEC_OPERATOR(Type, sign, function)                                           \
    inline Type operator sign(const Type& a, const Type& b) { return function(a, b); }    \
    inline Type& operator sign##=(Type& a, const Type& b) { return a = function(a, b); }
#define KERNSPEC_RELATION(Type, sign, function) \
    inline bool operator sign(const Type& a, const Type& b) { return function(a, b); }
#define KERNSPEC_OPERATORS(Type, two, both, divide, unit)                                                  \
    KERNSPEC_OPERATOR(Type, +, __hadd##two) KERNSPEC_OPERATOR(Type, -, __hsub##two)                        \
    KERNSPEC_OPERATOR(Type, *, __hmul##two) KERNSPEC_OPERATOR(Type, /, divide)                             \
    KERNSPEC_RELATION(Type, ==, __h##both##eq##two) KERNSPEC_RELATION(Type, !=, __h##both##neu##two)       \
    KERNSPEC_RELATION(Type, <, __h##both##lt##two) KERNSPEC_RELATION(Type, <=, __h##both##le##two)         \
    KERNSPEC_RELATION(Type, >, __h##both##gt##two) KERNSPEC_RELATION(Type, >=, __h##both##ge##two)         \
    inline Type operator+(const Type& a) { return a; }                                                     \
    inline Type operator-(const Type& a) { return __hneg##two(a); }                                        \
    inline Type& operator++(Type& a) { return a += unit; }                                                 \
    inline Type& operator--(Type& a) { return a -= unit; }                                                 \
    inline Type operator++(Type& a, int) { return std::exchange(a, a + unit); }                            \
    inline Type operator--(Type& a, int) { return std::exchange(a, a - unit); }

KERNSPEC_ATOMIC(atomicAdd, One, __hadd(old, value))
KERNSPEC_ATOMIC(atomicAdd, Two, __hadd2(old, value))

#undef One
#undef Two
#undef KERNSPEC_ONE
#undef KERNSPEC_TWO
#undef KERNSPEC_WORD
#undef KERNSPEC_DTYPE
#undef KERNSPEC_EXPONENT_BITS
