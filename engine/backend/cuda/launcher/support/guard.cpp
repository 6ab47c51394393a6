// Runs a launcher so that however it ends, by an exception, an `exit` or a signal, the engine learns how and where.
#include <cxxabi.h>
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <exception>
#include <string>
#include <typeinfo>

#include "seam.h"

extern "C" {
void kernspec_call(kernspec::Value*);
// The linker script keeps the constructors from the loader, so that they run under this guard too.
extern void (*const kernspec_constructors[])(), (*const kernspec_constructors_end[])();
// Each undefined symbol has a slot here, which faults when it is called or read.
extern char kernspec_undefined[], kernspec_undefined_end[];
[[noreturn]] void __real___cxa_throw(void*, std::type_info*, void (*)(void*));
}

namespace kernspec {

const Device* device;
Value* values;
void forget_comparisons();

namespace {

constexpr size_t undefined_slot_bytes = 1 << 16;
constexpr int fatal_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT};

sigjmp_buf guard;
pthread_t guarded_thread;
std::atomic_flag has_ended = ATOMIC_FLAG_INIT;
Ending ending;
thread_local Trace last_throw;
thread_local const std::type_info* last_thrown_type;

// The first thread to end decides. Another than the guarded one interrupts that, and stops.
[[noreturn]] void leave(const Ending& how) {
    if (!has_ended.test_and_set()) ending = how;
    if (pthread_equal(pthread_self(), guarded_thread)) siglongjmp(guard, 1);
    pthread_kill(guarded_thread, SIGABRT);
    for (;;) pause();
}

// A call to an address that has no code is undone, since the unwinder would fault there too.
void undo_call(mcontext_t& state, const void* address) {
#if defined(__x86_64__)
    greg_t &counter = state.gregs[REG_RIP], &stack = state.gregs[REG_RSP];
    if (counter != reinterpret_cast<greg_t>(address)) return;
    counter = *reinterpret_cast<greg_t*>(stack);
    stack += sizeof(greg_t);
#elif defined(__aarch64__)
    if (state.pc == reinterpret_cast<uintptr_t>(address)) state.pc = state.regs[30];
#endif
}

void on_signal(int signal, siginfo_t* info, void* context) {
    const char* address = static_cast<char*>(info->si_addr);
    if (signal == SIGSEGV) undo_call(static_cast<ucontext_t*>(context)->uc_mcontext, address);
    if (signal == SIGSEGV && address >= kernspec_undefined && address < kernspec_undefined_end) {
        leave({Ending::undefined, int((address - kernspec_undefined) / undefined_slot_bytes), "", 0, trace_here()});
    }
    leave({Ending::signalled, signal, "", reinterpret_cast<uintptr_t>(address), trace_here()});
}

[[noreturn]] void end_with(Ending::Kind kind, const std::string& message, const Trace& trace = trace_here()) {
    end(kind, message.c_str(), trace);
}

[[noreturn]] void end_with_exception() {
    const std::type_info* type = abi::__cxa_current_exception_type();
    const Trace trace = type == last_thrown_type ? last_throw : Trace{};
    const char* name = abi::__cxa_demangle(type->name(), nullptr, nullptr, nullptr);
    const std::string threw = std::string("the launcher threw `") + (name ? name : type->name()) + "`";
    try {
        throw;
    } catch (const std::bad_alloc&) {
        end_with(Ending::out_of_memory, threw + ": the host has too little memory for it", trace);
    } catch (const std::exception& error) {
        if (dynamic_cast<const Rejection*>(&error)) end(Ending::rejected, error.what(), trace);
        end_with(Ending::crashed, threw + ": " + error.what(), trace);
    } catch (...) {
        end_with(Ending::crashed, threw, trace);
    }
}

void run() {
    static bool is_constructed = false;
    try {
        if (!is_constructed) {
            is_constructed = true;
            mprotect(kernspec_undefined, kernspec_undefined_end - kernspec_undefined, PROT_NONE);
            for (auto each = kernspec_constructors; each != kernspec_constructors_end; each++) (*each)();
        }
        forget_comparisons();
        begin_call();
        kernspec_call(values);
        finish_call();
    } catch (...) {
        end_with_exception();
    }
}

}  // namespace

Trace trace_here() {
    Trace trace;
    trace.count = backtrace(trace.frames, sizeof trace.frames / sizeof *trace.frames);
    return trace;
}

void end(Ending::Kind kind, const char* message, const Trace& trace) {
    leave({kind, 0, (new std::string(message))->c_str(), 0, trace});
}

extern "C" {

const Ending* kernspec_run(const Device* given, Value* given_values) {
    device = given;
    values = given_values;
    guarded_thread = pthread_self();
    // The first trace loads the unwinder, which a signal handler must not do.
    ending = {Ending::returned, 0, "", 0, trace_here()};
    struct sigaction action = {}, before[NSIG];
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    for (int signal : fatal_signals) sigaction(signal, &action, &before[signal]);
    if (sigsetjmp(guard, 1) == 0) run();
    for (int signal : fatal_signals) sigaction(signal, &before[signal], nullptr);
    return &ending;
}

// The linker sends the user's calls of these functions here.
void __wrap_exit(int status) { end_with(Ending::crashed, "the launcher called `exit(" + std::to_string(status) + ")`"); }

void __wrap___assert_fail(const char* condition, const char*, unsigned, const char*) {
    end_with(has_launched() ? Ending::crashed : Ending::rejected, std::string("`assert(") + condition + ")` failed");
}

void __wrap___cxa_throw(void* object, std::type_info* type, void (*destroy)(void*)) {
    last_throw = trace_here();
    last_thrown_type = type;
    __real___cxa_throw(object, type, destroy);
}
}

}  // namespace kernspec
