#include <cuda_bf16.h>
#include <cuda_fp8.h>
#include <math_constants.h>

#include <cfloat>
#include <climits>
#include <cmath>

__device__ bool near(double value, double expected) { return fabs(value - expected) <= 1e-13 * fabs(expected); }

// Each finite value survives a round trip, and each point between two rounds as it should.
template <typename Narrow> __device__ void rounds(unsigned short infinity, Narrow (*from_bits)(unsigned short),
                                                  Narrow (*down)(float), Narrow (*up)(float)) {
    for (unsigned short bits = 0; bits + 1 < infinity; bits++) {
        const double low = from_bits(bits), high = from_bits(bits + 1), middle = (low + high) / 2;
        assert(low < high && double(Narrow(low)) == low && double(Narrow(middle)) == (bits % 2 ? high : low));
        assert(double(Narrow(nextafter(middle, 0))) == low && double(Narrow(-nextafter(middle, high))) == -high);
        assert(double(down(middle)) == low && double(up(middle)) == high && double(down(-middle)) == -high);
    }
}

__device__ void halves() {
    rounds<half>(0x7c00, __ushort_as_half, __float2half_rd, __float2half_ru);
    rounds<nv_bfloat16>(0x7f80, __ushort_as_bfloat16, __float2bfloat16_rd, __float2bfloat16_ru);
    assert(__half_as_ushort(1.0f) == 0x3c00 && __half2float(__ushort_as_half(1)) == 0x1p-24f);
    assert(__hisinf(__float2half(65520)) == 1 && __half2float(__float2half_rz(1e9f)) == 65504 && __hisnan(half(NAN)));
    // The product is a tie, which only the tiny addend breaks.
    assert(__bfloat162float(__hfma(nv_bfloat16(7), nv_bfloat16(37), nv_bfloat16(-1e-30f))) == 258);
    assert(__bfloat162float(__ll2bfloat16_rn((257ll << 54) + 1)) == 258 * 0x1p54f);
    const half2 pair = __hfma2(__floats2half2_rn(1, 2), __float2half2_rn(3), make_half2(4, 5)) - half2(1, 1);
    assert(__low2float(pair) == 6 && __half22float2(pair).y == 10 && __hlt2_mask(pair, half2(7, 7)) == 0xffff);
    assert(__hmax(half(NAN), half(2)) == half(2) && __hisnan(__hmax_nan(half(NAN), half(2))));
    assert(float(nv_bfloat16(half(1.5f))) == 1.5f);
    const short implicit = half(40000);
    assert(implicit == SHRT_MAX);
    volatile half slot;
    slot = hsqrt(half(9));
    half copy = slot;
    assert(copy++ == half(3) && float(copy) == 4 && __half2int_rn(half(2.5f)) == 2);
}

template <typename Narrow> __device__ void saturates() {
    assert((signed char)Narrow(128.0f) == 127 && char(Narrow(-256.0f)) == -128 && int(Narrow(-2.5f)) == -2);
    assert((unsigned char)Narrow(256.0f) == 255 && unsigned(Narrow(-2.0f)) == 0 && size_t(Narrow(-2.0f)) == 0);
    assert(int(Narrow(NAN)) == 0 && (long long)Narrow(NAN) == LLONG_MIN && bool(Narrow(0.5f)));
}

__device__ void floats() {
    assert(__float2int_rn(2.5f) == 2 && __float2int_rd(-0.5f) == -1 && __float2int_rz(1e20f) == INT_MAX);
    assert(__float2int_rn(CUDART_NAN_F) == 0 && __float2uint_rn(-3) == 0 && __float2ll_rn(-1e30f) == LLONG_MIN);
    assert(__fadd_ru(1, 1e-30f) == 1 + FLT_EPSILON && __fadd_rz(1, -1e-30f) < 1 && signbit(__fsub_rd(1, 1)));
    assert(__fdiv_rd(1, 3) < __fdiv_ru(1, 3) && __int2float_rz(INT_MAX) == 0x1p31f - 128);
    assert(__saturatef(NAN) == 0 && __fdividef(1e38f, 1e38f) == 0 && rsqrtf(4) == 0.5f && isnan(__powf(-2, 2)));
    assert(max(1.0, 2.5f) == 2.5f && min(NAN, 1.0f) == 1 && min(-1, 2u) == 2 && __expf(0) == 1);
    assert(sinpi(1e15 + 1) == 0 && cospif(0.5f) == 0 && near(sinpi(-13 / 6.0), -0.5));
    assert(near(normcdfinv(0.975), 1.959963984540054) && near(erfcx(30.0), 0.018795888861416751));
    for (double y = 1e-300; y < 1; y *= 7) assert(near(erf(erfinv(y)), y) && near(log(erfc(erfcinv(y))), log(y)));
}

__device__ void integers() {
    assert(__clz(0) == 32 && __ffs(8) == 4 && __brev(1) == 0x80000000 && __umulhi(1u << 31, 6) == 3);
    assert(__byte_perm(0x33221100, 0x77665544, 0x7140) == 0x77114400 && __funnelshift_r(0x10, 1, 4) == 0x10000001);
    assert(__dp4a(0x01ff0280, 0x01010101, 5) == -121 && __dp4a(0x01ff0280u, 0x01010101u, 5u) == 391);
    assert(__vsubss4(0x7f80007f, 0xff010101) == 0x7f80ff7e && __vcmpgtu2(0x80000001, 0x00010001) == 0xffff0000);
    assert(__vsadu4(0xff000102, 0x00ff0201) == 512 && __vabsss4(0x80ff0001) == 0x7f010001);
    unsigned counter = 2;
    assert(atomicInc(&counter, 2) == 2 && atomicDec(&counter, 5) == 0);
    assert(atomicCAS(&counter, 5, 9) == 5 && counter == 9);
    static_assert(alignof(float4) == 16 && alignof(float3) == 4 && alignof(char4) == 4 && alignof(half2) == 4, "");
}

__global__ void check(int* x) {
    halves();
    saturates<half>(), saturates<nv_bfloat16>(), saturates<__nv_fp8_e4m3>(), saturates<__nv_fp8_e5m2>();
    floats();
    integers();
    atomicAdd(x, 1);
}
