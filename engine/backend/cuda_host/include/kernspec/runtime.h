// The kernel's side of the scheduler. abi.rs declares the same structs.
#pragma once
#include "vectors.h"

#define KERNSPEC_UNCHECKED __attribute__((no_sanitize("thread", "alignment")))
#define KERNSPEC_INLINE inline __attribute__((always_inline))
#define KERNSPEC_SITE ::kernspec::Site site = {__builtin_FILE(), __builtin_LINE()}
#ifdef __x86_64__
#define KERNSPEC_ABI __attribute__((sysv_abi))
#else
#define KERNSPEC_ABI
#endif

namespace kernspec {
using Bits = unsigned long long;

enum class Ask : unsigned {
    exit, barrier, sync_warp, shuffle, ballot, match, active_mask, declare, misaligned, bounds, grid_sync, fail,
    stray, stray_write
};

struct Site {
    const char* file;
    unsigned line;
};

struct Request {
    Ask ask;
    unsigned mask;
    Bits value;
    Bits operand;
    Site site;
};

struct Declaration {
    unsigned char* start;
    size_t size;
    const char* name;
    Site site;
    const Declaration* next;
};

struct Update {
    const unsigned char* address;
    size_t size;
    Bits before, return_address;
};

struct Guard {
    Bits start, size;
};

struct State {
    uint3 thread, block;
    dim3 block_size{0, 0, 0}, grid_size{0, 0, 0};
    unsigned rank;
    unsigned fenced;
    Bits turn;
    Bits stack;
    const void* const* arguments;
    const Guard* guards;
    size_t guard_count;
    Request request;
    void* fiber;
    void* scheduler;
    Bits(KERNSPEC_ABI* transfer)(void** save, void* to, Bits reply);
    const Declaration* declared;
    size_t update_count;
    Update updates[KERNSPEC_UPDATES];
};

static State state;

// Suspends this thread until the scheduler has an answer.
KERNSPEC_UNCHECKED inline Bits ask(Ask ask, Site site, Bits value = 0, unsigned mask = 0, Bits operand = 0) {
    state.request = {ask, mask, value, operand, site};
    return state.transfer(&state.fiber, state.scheduler, 0);
}

[[noreturn]] inline void fail(const char* message, KERNSPEC_SITE) {
    ask(Ask::fail, site, Bits(message));
    __builtin_unreachable();
}

inline void launch_bounds(Bits threads, Bits = 0, Bits = 0, KERNSPEC_SITE) {
    if (state.block_size.x * state.block_size.y * state.block_size.z > threads) ask(Ask::bounds, site, threads);
}

template <size_t size> struct Shared {
    alignas(1024) unsigned char bytes[KERNSPEC_GUARD + size + KERNSPEC_GUARD];
    Declaration declaration;

    constexpr unsigned char* start() { return bytes + KERNSPEC_GUARD; }

    bool declare(const char* name, KERNSPEC_SITE) {
        declaration = {start(), size, name, site, state.declared};
        state.declared = &declaration;
        // A variable at file scope is declared as the library loads, when no thread runs.
        if (state.transfer) ask(Ask::declare, site);
        return true;
    }
};

static Shared<KERNSPEC_SHARED> dynamic_shared;

// The low bytes of one type as another, with zeros for any that are missing.
template <class To, class From> KERNSPEC_INLINE To bit_cast(From from) {
    To to{};
    __builtin_memcpy((void*)&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

template <class Type> using Same = typename std::enable_if<true, Type>::type;

struct Parameter {
    const char* dtype;
    size_t lanes, size;
    bool pointer, writable;
};

struct Kernel {
    void (*thread)();
    const Parameter* parameters;
    size_t parameter_count;
    State* state;
    unsigned char* dynamic_shared;
};

template <class Type> constexpr Parameter parameter() {
    using Pointee = std::remove_all_extents_t<std::remove_pointer_t<Type>>;
    using Held = std::remove_cv_t<Pointee>;
    constexpr bool pointer = std::is_pointer_v<Type>;
    // Plain `char` stands for bytes of any kind.
    const char* dtype = pointer && std::is_same_v<Held, char> ? nullptr : Lanes<Held>::dtype;
    return {dtype, Lanes<Held>::count, sizeof(Type), pointer && !std::is_pointer_v<Held>, !std::is_const_v<Pointee>};
}

template <class Type> KERNSPEC_UNCHECKED Type argument(size_t index) {
    alignas(Type) unsigned char bytes[sizeof(Type)];
    __builtin_memcpy(bytes, state.arguments[index], sizeof bytes);
    return *reinterpret_cast<Type*>(bytes);
}

template <auto function, class... Types, size_t... index>
const Kernel* describe(void (*)(Types...), std::index_sequence<index...>) {
    static constexpr Parameter parameters[] = {parameter<Types>()..., {}};
    const auto thread = [] {
        function(argument<Types>(index)...);
        ask(Ask::exit, {});
    };
    static const Kernel kernel = {thread, parameters, sizeof...(Types), &state, dynamic_shared.start()};
    return &kernel;
}

// Picks the kernel from among the functions of its name, which may include the C library's.
template <class... Types> constexpr auto only_kernel(void (*function)(Types...)) { return function; }

template <class... Types> constexpr auto indices(void (*)(Types...)) { return std::index_sequence_for<Types...>(); }

template <auto function> const Kernel* describe() { return describe<function>(function, indices(function)); }
}

static constexpr const uint3& threadIdx = kernspec::state.thread;
static constexpr const uint3& blockIdx = kernspec::state.block;
static constexpr const dim3& blockDim = kernspec::state.block_size;
static constexpr const dim3& gridDim = kernspec::state.grid_size;
constexpr int warpSize = 32;

[[noreturn]] inline void __trap(KERNSPEC_SITE) { kernspec::fail("__trap() was called", site); }
