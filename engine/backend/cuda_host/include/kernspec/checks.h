// Our own handlers for the calls that -fsanitize puts around memory accesses. No sanitizer's library is linked.
#pragma once

#define KERNSPEC_QUOTE(text) #text
#define KERNSPEC_LABEL(prefix, name) __asm__(KERNSPEC_QUOTE(prefix) #name)
#define KERNSPEC_HANDLER(name, ...)                                                 \
    void handle##name(__VA_ARGS__) KERNSPEC_LABEL(__USER_LABEL_PREFIX__, name); \
    __attribute__((used)) KERNSPEC_UNCHECKED void handle##name(__VA_ARGS__)

namespace kernspec {
struct Mismatch {
    const char* file;
    unsigned line, column;
    const void* type;
    unsigned char alignment_bits;
};

KERNSPEC_HANDLER(__ubsan_handle_type_mismatch_v1, const Mismatch* mismatch, Bits address) {
    const Site site = {mismatch->file, mismatch->line};
    if (state.transfer) ask(Ask::misaligned, site, address, 0, 1 << mismatch->alignment_bits);
}

KERNSPEC_HANDLER(__ubsan_handle_out_of_bounds, const Site* site, Bits) {
    if (state.guard_count) ask(Ask::stray, *site);
}

KERNSPEC_UNCHECKED static inline void check_guards(Ask kind, const unsigned char* address, size_t size, void* caller) {
    for (size_t index = 0; index < state.guard_count; index++) {
        const Guard guard = state.guards[index];
        if (Bits(address) + size - 1 - guard.start < guard.size + size - 1)
            ask(kind, {}, Bits(address), size, Bits(caller));
    }
}

// Recently read addresses, each tagged with `state.turn`, which identifies the thread that read it.
static Bits reads[1024];
#define KERNSPEC_READ_SLOT(address) reads[Bits(address) / 4 % 1024]
#define KERNSPEC_READ_MARK(address) (Bits(address) ^ state.turn << 40)

// Records a read-modify-write, for the race detector in updates.rs.
KERNSPEC_UNCHECKED static void note_update(const unsigned char* address, size_t size, void* caller) {
    const bool on_stack = Bits(address) - state.stack < KERNSPEC_STACK;
    if (on_stack || state.update_count == KERNSPEC_UPDATES) return;
    Update& update = state.updates[state.update_count++];
    update = {address, size < 8 ? size : 8, 0, Bits(caller)};
    for (size_t index = 0; index < update.size; index++) update.before |= Bits(address[index]) << 8 * index;
}

#define KERNSPEC_ACCESSES(read, write, size, ...)                                                      \
    KERNSPEC_HANDLER(read, const unsigned char* address __VA_ARGS__) {                                 \
        check_guards(Ask::stray, address, size, __builtin_return_address(0));                          \
        KERNSPEC_READ_SLOT(address) = KERNSPEC_READ_MARK(address);                                     \
    }                                                                                                  \
    KERNSPEC_HANDLER(write, const unsigned char* address __VA_ARGS__) {                                \
        check_guards(Ask::stray_write, address, size, __builtin_return_address(0));                    \
        if (KERNSPEC_READ_SLOT(address) == KERNSPEC_READ_MARK(address))                                \
            note_update(address, size, __builtin_return_address(0));                                   \
    }
#define KERNSPEC_SIZED_ACCESSES(size)                                                                  \
    KERNSPEC_ACCESSES(__tsan_read##size, __tsan_write##size, size)                                     \
    KERNSPEC_ACCESSES(__tsan_unaligned_read##size, __tsan_unaligned_write##size, size)

KERNSPEC_SIZED_ACCESSES(1)
KERNSPEC_SIZED_ACCESSES(2)
KERNSPEC_SIZED_ACCESSES(4)
KERNSPEC_SIZED_ACCESSES(8)
KERNSPEC_SIZED_ACCESSES(16)
KERNSPEC_ACCESSES(__tsan_read_range, __tsan_write_range, size, , size_t size)
KERNSPEC_HANDLER(__tsan_init) {}
KERNSPEC_HANDLER(__tsan_vptr_read) {}
KERNSPEC_HANDLER(__tsan_vptr_update) {}
}
