// Barriers, fences and warp operations.
#pragma once

namespace kernspec {
inline unsigned lane() { return state.rank % 32; }

template <class Value> Value shuffle(unsigned mask, Value value, unsigned source, Site site) {
    static_assert(sizeof value <= 8, "a shuffle moves at most 8 bytes");
    return bit_cast<Value>(ask(Ask::shuffle, site, bit_cast<Bits>(value), mask, source));
}

template <class Value, class Combine> Value reduce(unsigned mask, Value value, Combine combine, Site site) {
    unsigned lanes = ask(Ask::ballot, site, true, mask);
    Value total = shuffle(mask, value, __builtin_ctz(lanes), site);
    while (lanes &= lanes - 1) total = combine(total, shuffle(mask, value, __builtin_ctz(lanes), site));
    return total;
}
}

inline void __syncthreads(KERNSPEC_SITE) { kernspec::ask(kernspec::Ask::barrier, site); }
inline int __syncthreads_count(int predicate, KERNSPEC_SITE) {
    return kernspec::ask(kernspec::Ask::barrier, site, predicate != 0);
}
inline int __syncthreads_or(int predicate, KERNSPEC_SITE) { return __syncthreads_count(predicate, site) != 0; }
inline int __syncthreads_and(int predicate, KERNSPEC_SITE) { return !__syncthreads_or(!predicate, site); }
inline void __syncwarp(unsigned mask = ~0u, KERNSPEC_SITE) { kernspec::ask(kernspec::Ask::sync_warp, site, 0, mask); }

inline void __threadfence() {
    kernspec::state.fenced = true;
    __asm__ volatile("" ::: "memory");
}
inline void __threadfence_block() { __threadfence(); }
inline void __threadfence_system() { __threadfence(); }
inline void __nanosleep(unsigned) {}

#define KERNSPEC_SHUFFLE(name, source)                                                                       \
    template <class Value> Value name(unsigned mask, Value value, int by, int width = 32, KERNSPEC_SITE) {   \
        if (width < 1 || width > 32 || width & (width - 1)) {                                                \
            kernspec::fail("the width of a shuffle must be a power of two up to 32", site);                  \
        }                                                                                                    \
        const int lane = kernspec::lane(), first = lane & -width, last = first + width - 1;                  \
        by &= 31;                                                                                            \
        return kernspec::shuffle(mask, value, source, site);                                                 \
    }
KERNSPEC_SHUFFLE(__shfl_sync, first + (by & (width - 1)))
KERNSPEC_SHUFFLE(__shfl_up_sync, lane - by >= first ? lane - by : lane)
KERNSPEC_SHUFFLE(__shfl_down_sync, lane + by <= last ? lane + by : lane)
KERNSPEC_SHUFFLE(__shfl_xor_sync, (lane ^ by) <= last ? lane ^ by : lane)

inline unsigned __activemask(KERNSPEC_SITE) { return kernspec::ask(kernspec::Ask::active_mask, site); }
inline unsigned __ballot_sync(unsigned mask, int predicate, KERNSPEC_SITE) {
    return kernspec::ask(kernspec::Ask::ballot, site, predicate != 0, mask);
}
inline int __any_sync(unsigned mask, int predicate, KERNSPEC_SITE) { return __ballot_sync(mask, predicate, site) != 0; }
inline int __all_sync(unsigned mask, int predicate, KERNSPEC_SITE) { return !__any_sync(mask, !predicate, site); }

template <class Value> unsigned __match_any_sync(unsigned mask, Value value, KERNSPEC_SITE) {
    return kernspec::ask(kernspec::Ask::match, site, kernspec::bit_cast<kernspec::Bits>(value), mask);
}
template <class Value> unsigned __match_all_sync(unsigned mask, Value value, int* same, KERNSPEC_SITE) {
    const unsigned matching = __match_any_sync(mask, value, site);
    *same = matching == __ballot_sync(mask, 1, site);
    return *same ? mask : 0;
}
inline int __uni_sync(unsigned mask, int predicate, KERNSPEC_SITE) {
    __match_all_sync(mask, predicate != 0, &predicate, site);
    return predicate;
}

#define KERNSPEC_REDUCE(name, combined)                                                                 \
    template <class Value> auto name(unsigned mask, Value value, KERNSPEC_SITE) {                       \
        static_assert(std::is_integral_v<Value> && sizeof value <= 4, #name " takes 32-bit integers");  \
        return kernspec::reduce(mask, +value, [](auto a, auto b) { return combined; }, site);           \
    }
KERNSPEC_REDUCE(__reduce_add_sync, a + b)
KERNSPEC_REDUCE(__reduce_min_sync, a < b ? a : b)
KERNSPEC_REDUCE(__reduce_max_sync, a > b ? a : b)
KERNSPEC_REDUCE(__reduce_and_sync, a & b)
KERNSPEC_REDUCE(__reduce_or_sync, a | b)
KERNSPEC_REDUCE(__reduce_xor_sync, a ^ b)
