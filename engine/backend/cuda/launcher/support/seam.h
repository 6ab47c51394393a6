// What the engine and a launcher's library pass to each other. seam.rs declares the same types.
#pragma once

#include <cstddef>
#include <cstdint>

namespace kernspec {

// One of the spec's arguments, or an output that the launcher returns.
struct Value {
    enum Kind : int { none, tensor, numbers, returned_number } kind;
    // The tensor's rank, or how many numbers there are.
    int count;
    const char* name;
    const char* dtype;
    // The device address of a tensor's buffer, or the numbers in their own type. Text is bytes that end in a zero.
    void* pointer;
    const int64_t *shape, *strides;
    int64_t offset;
    // Each number in both forms.
    double* reals;
    int64_t* wholes;
};

// PyTorch's stand-in says which of its types are a tensor, a list of sizes, and a number of any dtype.
template <class Type> constexpr bool is_tensor = false;
template <class Type> constexpr bool is_sizes = false;
template <class Type> constexpr bool is_any_number = false;

// Return addresses, innermost first.
struct Trace {
    void* frames[24];
    int count;
};

struct Ending {
    enum Kind : int {
        returned,
        // The simulator found a fault, and has it.
        stopped,
        // The launcher's own check of its arguments failed.
        rejected,
        crashed,
        unsupported,
        signalled,
        // It reached a symbol that nothing defines. `detail` is its position among those.
        undefined,
        out_of_memory,
    } kind;
    // For `signalled`, the signal.
    int detail;
    const char* message;
    uintptr_t address;
    Trace trace;
};

// The outcome of one comparison in host code, as the difference of its operands.
struct Comparison {
    uint64_t site;
    double difference;
};

// What the runtime asks of the simulator. Each action uses only some of the fields.
struct Request {
    enum Action : int {
        find_kernel,
        find_variable,
        find_owner,
        caller_works,
        launch,
        allocate,
        free,
        copy,
        write,
        read,
        fill,
        record_event,
        wait_for_event,
        await_device,
        await_stream,
        await_event,
    } action;
    enum Owner : int { pageable, device, heap, mapped } owner;
    // The runtime function, or for a launch and a search the device symbol.
    const char* name;
    const Trace* trace;
    // Zero for the default stream, and odd for one that does not block it. `no_stream` orders nothing.
    uint64_t stream;
    uint64_t event;
    uint64_t to, from, bytes;
    void* host;
    int module, kernel, byte;
    unsigned thread_limit, grid[3], block[3];
};

constexpr uint64_t no_stream = ~uint64_t{0};

struct Device {
    // The GPU's index, or the simulator's compute capability.
    int number;
    // The rest is the simulator's. `ask` returns false after a fault.
    int shared_limit;
    bool (*ask)(void* context, Request*);
    void* context;
};

extern const Device* device;
// The values of the call that is running.
extern Value* values;

// While one lives, messages name this function of PyTorch's, and not the runtime's calls that it makes.
struct OnBehalfOf {
    static inline thread_local const char* name;
    const char* const before;
    explicit OnBehalfOf(const char* function) : before(name) { name = function; }
    ~OnBehalfOf() { name = before; }
};

Trace trace_here();
// Leaves host code at once. The engine then loads the library anew, so nothing need be unwound.
[[noreturn]] void end(Ending::Kind, const char* message, const Trace& = trace_here());
// Thrown by PyTorch's checks of arguments.
struct Rejection {};

// The simulator's runtime and the GPU's each define these.
void begin_call();
void finish_call();
// Says that the launcher takes a stream, so that its inputs may still be in the making there.
void follow_callers_stream();
bool has_launched();

}  // namespace kernspec
