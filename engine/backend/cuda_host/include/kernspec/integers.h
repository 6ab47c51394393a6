// Integer intrinsics: bit operations, and SIMD on the bytes or halves of a 32-bit word.
#pragma once

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }

inline unsigned long long __brevll(unsigned long long x) {
    unsigned long long reversed = 0;
    for (int bit = 0; bit < 64; bit++) reversed = reversed << 1 | (x >> bit & 1);
    return reversed;
}
inline unsigned __brev(unsigned x) { return __brevll(x) >> 32; }

namespace kernspec {
inline Bits join(unsigned low, unsigned high) { return Bits(high) << 32 | low; }

template <class Lane> int lane_of(unsigned word, int index) { return Lane(word >> 8 * sizeof(Lane) * index); }

template <class Lane> int saturate(int value) {
    constexpr int span = 1 << 8 * sizeof(Lane), least = std::is_signed_v<Lane> ? -span / 2 : 0;
    return min(max(value, least), least + span - 1);
}

template <class Lane, class Combine> unsigned each_lane(unsigned a, unsigned b, Combine combine) {
    unsigned word = 0;
    for (int index = 0; index < 4 / sizeof(Lane); index++) {
        const auto lane = std::make_unsigned_t<Lane>(combine(lane_of<Lane>(a, index), lane_of<Lane>(b, index)));
        word |= unsigned(lane) << 8 * sizeof(Lane) * index;
    }
    return word;
}

template <class Lane, class Byte> unsigned dot(unsigned lanes, unsigned bytes, unsigned total) {
    for (int index = 0; index < 4 / sizeof(Lane); index++) {
        total += lane_of<Lane>(lanes, index) * lane_of<Byte>(bytes, index);
    }
    return total;
}
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    unsigned word = 0;
    for (int index = 0; index < 4; index++) {
        word |= unsigned(kernspec::join(low, high) >> 8 * (selector >> 4 * index & 7) & 0xff) << 8 * index;
    }
    return word;
}

inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned by) {
    return kernspec::join(low, high) << min(by, 32) >> 32;
}
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned by) {
    return kernspec::join(low, high) >> min(by, 32);
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
    return __funnelshift_lc(low, high, by & 31);
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
    return __funnelshift_rc(low, high, by & 31);
}

inline int __mulhi(int a, int b) { return (long long)a * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return kernspec::Bits(a) * b >> 32; }
inline long long __mul64hi(long long a, long long b) { return __int128(a) * b >> 64; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}
inline int __mul24(int a, int b) { return (a << 8 >> 8) * (b << 8 >> 8); }
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
inline int __hadd(int a, int b) { return ((long long)a + b) >> 1; }
inline int __rhadd(int a, int b) { return ((long long)a + b + 1) >> 1; }
inline unsigned __uhadd(unsigned a, unsigned b) { return (kernspec::Bits(a) + b) >> 1; }
inline unsigned __urhadd(unsigned a, unsigned b) { return (kernspec::Bits(a) + b + 1) >> 1; }
inline unsigned __sad(int a, int b, unsigned total) { return total + (max(a, b) - min(a, b)); }
inline unsigned __usad(unsigned a, unsigned b, unsigned total) { return total + (max(a, b) - min(a, b)); }

#define KERNSPEC_DOTS(Word, Short, Byte, Shorts, Bytes)                                                            \
    inline Word __dp4a(Word a, Word b, Word total) { return kernspec::dot<Byte, Byte>(a, b, total); }              \
    inline Word __dp2a_lo(Word a, Word b, Word total) { return kernspec::dot<Short, Byte>(a, b, total); }          \
    inline Word __dp2a_hi(Word a, Word b, Word total) { return __dp2a_lo(a, b >> 16, total); }                     \
    KERNSPEC_DOT_OF_VECTORS(__dp4a, Word, Bytes, Bytes)                                                            \
    KERNSPEC_DOT_OF_VECTORS(__dp2a_lo, Word, Shorts, Bytes)                                                        \
    KERNSPEC_DOT_OF_VECTORS(__dp2a_hi, Word, Shorts, Bytes)
#define KERNSPEC_DOT_OF_VECTORS(name, Word, Left, Right)                                                           \
    inline Word name(Left a, Right b, Word total) {                                                                \
        return name(kernspec::bit_cast<Word>(a), kernspec::bit_cast<Word>(b), total);                              \
    }
KERNSPEC_DOTS(int, short, signed char, short2, char4)
KERNSPEC_DOTS(unsigned, unsigned short, unsigned char, ushort2, uchar4)

#define KERNSPEC_LANEWISE(name, LaneType, result)                                          \
    inline unsigned name(unsigned left, unsigned right) {                                  \
        using Lane = LaneType;                                                             \
        return kernspec::each_lane<Lane>(left, right, [](int a, int b) { return result; }); \
    }
#define KERNSPEC_SIMD(name, sign, result) \
    KERNSPEC_LANEWISE(__v##name##2, sign short, result) KERNSPEC_LANEWISE(__v##name##4, sign char, result)
#define KERNSPEC_SIMD_SIGNS(name, result) \
    KERNSPEC_SIMD(name##s, signed, result) KERNSPEC_SIMD(name##u, unsigned, result)
#define KERNSPEC_SIMD_ORDER(name, holds) KERNSPEC_SIMD_SIGNS(cmp##name, -(holds)) KERNSPEC_SIMD_SIGNS(set##name, holds)

KERNSPEC_SIMD(add, unsigned, a + b)
KERNSPEC_SIMD(sub, unsigned, a - b)
KERNSPEC_SIMD(addss, signed, kernspec::saturate<Lane>(a + b))
KERNSPEC_SIMD(subss, signed, kernspec::saturate<Lane>(a - b))
KERNSPEC_SIMD(addus, unsigned, kernspec::saturate<Lane>(a + b))
KERNSPEC_SIMD(subus, unsigned, kernspec::saturate<Lane>(a - b))
KERNSPEC_SIMD(haddu, unsigned, (a + b) / 2)
KERNSPEC_SIMD(cmpeq, unsigned, -(a == b))
KERNSPEC_SIMD(cmpne, unsigned, -(a != b))
KERNSPEC_SIMD(seteq, unsigned, a == b)
KERNSPEC_SIMD(setne, unsigned, a != b)
KERNSPEC_SIMD_SIGNS(avg, (a + b + (a + b >= 0)) >> 1)
KERNSPEC_SIMD_SIGNS(min, min(a, b))
KERNSPEC_SIMD_SIGNS(max, max(a, b))
KERNSPEC_SIMD_SIGNS(absdiff, abs(a - b))
KERNSPEC_SIMD_ORDER(lt, a < b)
KERNSPEC_SIMD_ORDER(le, a <= b)
KERNSPEC_SIMD_ORDER(gt, a > b)
KERNSPEC_SIMD_ORDER(ge, a >= b)

#define KERNSPEC_SIMD_DERIVED(lanes, Lane, ones)                                                              \
    inline unsigned __vneg##lanes(unsigned x) { return __vsub##lanes(0, x); }                                 \
    inline unsigned __vnegss##lanes(unsigned x) { return __vsubss##lanes(0, x); }                             \
    inline unsigned __vabs##lanes(unsigned x) { return __vabsdiffs##lanes(x, 0); }                            \
    inline unsigned __vabsss##lanes(unsigned x) { return __vmaxs##lanes(x, __vnegss##lanes(x)); }             \
    inline unsigned __vsads##lanes(unsigned a, unsigned b) {                                                  \
        return kernspec::dot<Lane, unsigned char>(__vabsdiffs##lanes(a, b), ones, 0);                         \
    }                                                                                                         \
    inline unsigned __vsadu##lanes(unsigned a, unsigned b) {                                                  \
        return kernspec::dot<Lane, unsigned char>(__vabsdiffu##lanes(a, b), ones, 0);                         \
    }
KERNSPEC_SIMD_DERIVED(2, unsigned short, 0x0101)
KERNSPEC_SIMD_DERIVED(4, unsigned char, 0x01010101)
