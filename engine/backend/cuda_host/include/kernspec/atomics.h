// Atomics and cached accesses. One thread runs at a time, so a plain update is atomic.
#pragma once

namespace kernspec {
template <class Value> KERNSPEC_INLINE void check_alignment(const Value* address, Site site) {
    if (Bits(address) % alignof(Value)) ask(Ask::misaligned, site, Bits(address), 0, alignof(Value));
}

// Not instrumented, so the check for lost updates ignores it.
template <class Value> KERNSPEC_UNCHECKED __attribute__((noinline)) Value exchange(Value* address, Value value) {
    const Value old = *address;
    *address = value;
    return old;
}
}

// Overloads, not templates, so that a source can add its own for other types.
#define KERNSPEC_ATOMIC(name, Value, result)                                                                       \
    inline Value name(Value* address, Value value, KERNSPEC_SITE) {                                                \
        kernspec::check_alignment(address, site);                                                                  \
        const Value old = *address;                                                                                \
        return kernspec::exchange<Value>(address, result);                                                         \
    }

#define KERNSPEC_COMPARE_AND_SWAP(Value)                                                                           \
    inline Value atomicCAS(Value* address, Value expected, Value value, KERNSPEC_SITE) {                           \
        kernspec::check_alignment(address, site);                                                                  \
        kernspec::state.fenced = true;                                                                             \
        return kernspec::exchange(address, *address == expected ? value : *address);                               \
    }

#define KERNSPEC_INTEGER_ATOMICS(Value)                                         \
    KERNSPEC_ATOMIC(atomicAdd, Value, old + value)                              \
    KERNSPEC_ATOMIC(atomicSub, Value, old - value)                              \
    KERNSPEC_ATOMIC(atomicMin, Value, value < old ? value : old)                \
    KERNSPEC_ATOMIC(atomicMax, Value, value > old ? value : old)                \
    KERNSPEC_ATOMIC(atomicAnd, Value, old & value)                              \
    KERNSPEC_ATOMIC(atomicOr, Value, old | value)                               \
    KERNSPEC_ATOMIC(atomicXor, Value, old ^ value)                              \
    KERNSPEC_ATOMIC(atomicExch, Value, (kernspec::state.fenced = true, value))  \
    KERNSPEC_COMPARE_AND_SWAP(Value)

KERNSPEC_INTEGER_ATOMICS(int)
KERNSPEC_INTEGER_ATOMICS(unsigned)
KERNSPEC_INTEGER_ATOMICS(unsigned long long)
KERNSPEC_COMPARE_AND_SWAP(unsigned short)
KERNSPEC_ATOMIC(atomicMin, long long, value < old ? value : old)
KERNSPEC_ATOMIC(atomicMax, long long, value > old ? value : old)
KERNSPEC_ATOMIC(atomicAnd, long long, old & value)
KERNSPEC_ATOMIC(atomicOr, long long, old | value)
KERNSPEC_ATOMIC(atomicXor, long long, old ^ value)
KERNSPEC_ATOMIC(atomicInc, unsigned, old >= value ? 0 : old + 1)
KERNSPEC_ATOMIC(atomicDec, unsigned, old == 0 || old > value ? value : old - 1)
KERNSPEC_ATOMIC(atomicExch, float, value)
KERNSPEC_ATOMIC(atomicAdd, float, old + value)
#if __CUDA_ARCH__ >= 600
KERNSPEC_ATOMIC(atomicAdd, double, old + value)
#endif
#if __CUDA_ARCH__ >= 900
KERNSPEC_ATOMIC(atomicAdd, float2, make_float2(old.x + value.x, old.y + value.y))
KERNSPEC_ATOMIC(atomicAdd, float4, make_float4(old.x + value.x, old.y + value.y, old.z + value.z, old.w + value.w))
#endif

#define KERNSPEC_FORWARD(name, target) \
    template <class... Types> auto name(Types... arguments) { return target(arguments...); }
#define KERNSPEC_SCOPES(name) KERNSPEC_FORWARD(name##_block, name) KERNSPEC_FORWARD(name##_system, name)
KERNSPEC_SCOPES(atomicAdd) KERNSPEC_SCOPES(atomicSub) KERNSPEC_SCOPES(atomicMin) KERNSPEC_SCOPES(atomicMax)
KERNSPEC_SCOPES(atomicAnd) KERNSPEC_SCOPES(atomicOr) KERNSPEC_SCOPES(atomicXor) KERNSPEC_SCOPES(atomicExch)
KERNSPEC_SCOPES(atomicInc) KERNSPEC_SCOPES(atomicDec) KERNSPEC_SCOPES(atomicCAS)

#define KERNSPEC_LOAD(name)                                                     \
    template <class Value> Value name(const Value* address, KERNSPEC_SITE) {    \
        kernspec::check_alignment(address, site);                               \
        return *address;                                                        \
    }
KERNSPEC_LOAD(__ldg) KERNSPEC_LOAD(__ldca) KERNSPEC_LOAD(__ldcg) KERNSPEC_LOAD(__ldcs)
KERNSPEC_LOAD(__ldlu) KERNSPEC_LOAD(__ldcv)

#define KERNSPEC_STORE(name)                                                                       \
    template <class Value> void name(Value* address, kernspec::Same<Value> value, KERNSPEC_SITE) { \
        kernspec::check_alignment(address, site);                                                  \
        *address = value;                                                                          \
    }
KERNSPEC_STORE(__stwb) KERNSPEC_STORE(__stcg) KERNSPEC_STORE(__stcs) KERNSPEC_STORE(__stwt)
