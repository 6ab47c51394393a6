// Vector types, aligned as on a GPU, and a trait that gives each type's dtype and lane count.
#pragma once

namespace kernspec {
// `dtype` is null where the type is not made of numbers.
template <class Type, class = void> struct Lanes {
    static constexpr const char* dtype = nullptr;
    static constexpr unsigned count = 0;
};

template <class Type> struct Lanes<Type, std::enable_if_t<std::is_arithmetic_v<Type> && sizeof(Type) <= 8>> {
    static constexpr const char* names[3][4] = {
        {"u8", "u16", "u32", "u64"}, {"i8", "i16", "i32", "i64"}, {nullptr, nullptr, "f32", "f64"}};
    static constexpr int kind = std::is_signed_v<Type> + std::is_floating_point_v<Type>;
    static constexpr const char* dtype = std::is_same_v<Type, bool> ? "bool" : names[kind][__builtin_ctz(sizeof(Type))];
    static constexpr unsigned count = 1;
};

template <class Type>
struct Lanes<Type, std::enable_if_t<std::is_enum_v<Type>>> : Lanes<std::underlying_type_t<Type>> {};
}

#define KERNSPEC_LANES(Vector, Lane, lanes) \
    template <> struct kernspec::Lanes<Vector> : kernspec::Lanes<Lane> { static constexpr unsigned count = lanes; };

#define KERNSPEC_VECTORS(name, Lane)                                                           \
    struct name##1 { Lane x; };                                                                \
    struct alignas(2 * sizeof(Lane)) name##2 { Lane x, y; };                                   \
    struct name##3 { Lane x, y, z; };                                                          \
    struct alignas(sizeof(Lane) < 4 ? 4 * sizeof(Lane) : 16) name##4 { Lane x, y, z, w; };     \
    constexpr name##1 make_##name##1(Lane x) { return {x}; }                                   \
    constexpr name##2 make_##name##2(Lane x, Lane y) { return {x, y}; }                        \
    constexpr name##3 make_##name##3(Lane x, Lane y, Lane z) { return {x, y, z}; }             \
    constexpr name##4 make_##name##4(Lane x, Lane y, Lane z, Lane w) { return {x, y, z, w}; }  \
    KERNSPEC_LANES(name##1, Lane, 1) KERNSPEC_LANES(name##2, Lane, 2)                          \
    KERNSPEC_LANES(name##3, Lane, 3) KERNSPEC_LANES(name##4, Lane, 4)

KERNSPEC_VECTORS(char, signed char)
KERNSPEC_VECTORS(uchar, unsigned char)
KERNSPEC_VECTORS(short, short)
KERNSPEC_VECTORS(ushort, unsigned short)
KERNSPEC_VECTORS(int, int)
KERNSPEC_VECTORS(uint, unsigned)
KERNSPEC_VECTORS(long, long)
KERNSPEC_VECTORS(ulong, unsigned long)
KERNSPEC_VECTORS(longlong, long long)
KERNSPEC_VECTORS(ulonglong, unsigned long long)
KERNSPEC_VECTORS(float, float)
KERNSPEC_VECTORS(double, double)

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 sizes) : x(sizes.x), y(sizes.y), z(sizes.z) {}
    constexpr operator uint3() const { return {x, y, z}; }
};
KERNSPEC_LANES(dim3, unsigned, 3)
