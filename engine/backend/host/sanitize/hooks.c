/* The functions that -fsanitize calls around each access to memory. hooks.rs declares the same struct. */
typedef __SIZE_TYPE__ size;

static struct watch {
    void (*stop)(size event, size address, size bytes, void* return_address);
    size read, write, misaligned, index; /* The numbers of the events. */
    const struct extent { size outer, outer_bytes, inner, inner_bytes; } *extents; /* Only the inner part is allowed. */
    size extent_count;
    size is_on;
    struct { size start, count; } safe[4]; /* Addresses in the first tensors, at which 16 bytes are allowed. */
} watch;

__attribute__((visibility("default"))) struct watch* kernspec_watch(void) { return &watch; }

#define HOOK __attribute__((used, noinline, no_sanitize("kernel-address", "alignment", "bounds"))) void
#define STOP(event, address, bytes) watch.stop(watch.event, address, bytes, __builtin_return_address(0))

#define IS_SAFE(tensor) __builtin_expect(address - watch.safe[tensor].start < watch.safe[tensor].count, 1)

#define ACCESS(name, parameters, event, bytes)                                                      \
    HOOK name parameters {                                                                          \
        if (bytes <= 16 && (IS_SAFE(0) || IS_SAFE(1) || IS_SAFE(2) || IS_SAFE(3))) return;          \
        const struct extent *each = watch.extents, *end = each + watch.extent_count;                \
        for (; bytes > 0 && each != end; each++) {                                                  \
            if (address + bytes - 1 - each->outer >= each->outer_bytes + bytes - 1) continue;       \
            if (bytes > each->inner_bytes || address - each->inner > each->inner_bytes - bytes)     \
                STOP(event, address, bytes);                                                        \
            return;                                                                                 \
        }                                                                                           \
    }
#define SIZED(bytes)                                                  \
    ACCESS(__asan_load##bytes##_noabort, (size address), read, bytes) \
    ACCESS(__asan_store##bytes##_noabort, (size address), write, bytes)

SIZED(1)
SIZED(2)
SIZED(4)
SIZED(8)
SIZED(16)
ACCESS(__asan_loadN_noabort, (size address, size bytes), read, bytes)
ACCESS(__asan_storeN_noabort, (size address, size bytes), write, bytes)
HOOK __asan_handle_no_return(void) {}

struct mismatch {
    const char* file;
    unsigned line, column;
    const void* type;
    unsigned char alignment_bits;
};

/* Only vectors count: x86 and 64-bit Arm load a scalar from any address, and much correct code relies on that. */
HOOK __ubsan_handle_type_mismatch_v1(void* data, void* address) {
    const size alignment = (size)1 << ((struct mismatch*)data)->alignment_bits;
    if (watch.is_on && alignment >= 16) STOP(misaligned, (size)address, alignment);
}

HOOK __ubsan_handle_out_of_bounds(void* data, void* index) {
    if (watch.is_on) STOP(index, 0, 0);
}
