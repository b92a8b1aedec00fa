// One emulated device: a process that obeys the commands on its standard input.
// Its memory is mapped in no other process and the host's is not mapped here, so a pointer on the wrong side faults.
#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <utility>

#include "block.h"
#include "traffic.h"

namespace {

using Word = uint64_t;

// The same as `Command` in machine.py.
enum Command : Word { ALLOCATE, FREE, WRITE, READ, MOVE, FILL, LOAD, FIND, LAUNCH, REPORT, TRAFFIC };

constexpr unsigned char POISON = 0xff;  // a NaN in every float type
constexpr Word GUARD_BEFORE = 128, MAX_PARAMETER_BYTES = 4096;
const Word PAGE = sysconf(_SC_PAGESIZE);

std::map<Word, Word> blocks;  // sizes by address
std::map<const Kernel*, std::string> names;
struct Traffic {
    double launches, bytes, wide_bytes;
};
std::map<std::string, Traffic> counted;  // by kernel
std::string first_fault;
char fault[512];
sigjmp_buf abandon;
volatile bool in_kernel;

[[noreturn]] void die(const char* what, const char* why) {
    fprintf(stderr, "emulated device: %s: %s\n", what, why);
    _exit(1);
}

void receive(void* data, Word size) {
    if (fread(data, 1, size, stdin) != size) _exit(0);
}

std::string receive_text(Word size) {
    std::string text(size, 0);
    receive(text.data(), size);
    return text;
}

void reply(const void* data, Word size) {
    fwrite(&size, sizeof size, 1, stdout);
    fwrite(data, 1, size, stdout);
    fflush(stdout);
}

Word pages_begin(Word address) { return (address - GUARD_BEFORE) / PAGE * PAGE; }
Word pages_end(Word address) { return (address + blocks[address] + PAGE - 1) / PAGE * PAGE; }

// Guard bytes lie around a block, where its pages have room to spare. As float32 they are signalling NaNs, which
// even `+= 0` changes. This tells whether they were intact, and they are afterwards.
bool mend_guard(Word begin, Word end) {
    bool intact = true;
    for (Word at = begin; at < end; at++) {
        const unsigned char guard = at % 4 == 3 ? 0xff : 0xa5;
        intact &= std::exchange(*(unsigned char*)at, guard) == guard;
    }
    return intact;
}

void allocate(Word address, Word size) {
    blocks[address] = size;
    const Word begin = pages_begin(address), end = pages_end(address);
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE;
    if (mmap((void*)begin, end - begin, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED)
        die("mmap", strerror(errno));
    if (COUNTING) return;
    memset((void*)begin, POISON, end - begin);
    mend_guard(address - GUARD_BEFORE, address);
    mend_guard(address + size, end);
}

void release(Word address) {
    munmap((void*)pages_begin(address), pages_end(address) - pages_begin(address));
    blocks.erase(address);
}

// A copy, or a library's work, may come too early or too late for its memory, if that is another stream's.
bool is_live(Word address, Word size) {
    auto next = blocks.upper_bound(address);
    if (size == 0) return true;
    if (next != blocks.begin() && address + size <= std::prev(next)->first + std::prev(next)->second) return true;
    if (first_fault.empty()) first_fault = "a copy or a library: illegal address, in no live block of this device";
    return false;
}

// Any word of the arguments may be a pointer.
void check_guards(const Word* words, Word count) {
    for (Word i = 0; i < count; i++) {
        auto next = blocks.upper_bound(words[i]);
        if (next == blocks.begin()) continue;
        const auto [address, size] = *--next;
        if (words[i] >= address + size) continue;
        if (!mend_guard(address - GUARD_BEFORE, address))
            fail("overrun: a write before a block of %zu bytes", size_t(size));
        if (!mend_guard(address + size, pages_end(address)))
            fail("overrun: a write past a block of %zu bytes", size_t(size));
    }
}

void on_signal(int number, siginfo_t* info, void*) {
    if (!in_kernel) die("outside a kernel", strsignal(number));
    if (number == SIGFPE) fail("an integer division by zero");
    if (number == SIGILL || number == SIGTRAP) fail("a misaligned access, or an index beyond a fixed array");
    auto next = blocks.upper_bound(Word(info->si_addr));
    if (next != blocks.begin()) {
        const auto [address, size] = *--next;
        const Word offset = Word(info->si_addr) - address;
        if (offset < size + PAGE) fail("overrun: byte %zu of a block of %zu bytes", size_t(offset), size_t(size));
    }
    fail("illegal address %p, which is in no live block of this device", info->si_addr);
}

void catch_signals() {
    static char memory[1 << 17];
    stack_t stack = {};
    stack.ss_sp = memory;
    stack.ss_size = sizeof memory;
    sigaltstack(&stack, nullptr);
    struct sigaction action = {};
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    for (int number : {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE}) sigaction(number, &action, nullptr);
    signal(SIGINT, SIG_IGN);
}

void run_grid() {
    // Backwards, since kernels that depend on the order of blocks tend to assume the other one.
    for (blockIdx.z = gridDim.z; blockIdx.z--;)
        for (blockIdx.y = gridDim.y; blockIdx.y--;)
            for (blockIdx.x = gridDim.x; blockIdx.x--;) block::run();
}

// Runs a few blocks, spread by the golden ratio so as not to fall into step with a period, and scales up their traffic.
void sample_grid(Traffic& total) {
    constexpr unsigned SAMPLES = 8;
    constexpr double ENOUGH_BYTES = 1 << 18;
    traffic::bytes = traffic::wide_bytes = 0;
    blockIdx = {};
    unsigned done = 0;
    for (; done < std::min(gridDim.x, SAMPLES) && traffic::bytes < ENOUGH_BYTES; done++) {
        blockIdx.x = gridDim.x <= SAMPLES ? done : unsigned(std::fmod(0.5 + done * 0.6180339887, 1) * gridDim.x);
        block::run();
    }
    const double scale = double(gridDim.x) * gridDim.y * gridDim.z / done;
    total.launches++;
    total.bytes += scale * traffic::bytes;
    total.wide_bytes += scale * traffic::wide_bytes;
}

void report_traffic() {
    std::string text;
    for (const auto& [name, total] : std::exchange(counted, {})) {
        text += name;
        for (double number : {total.launches, total.bytes, total.wide_bytes}) text += " " + std::to_string(number);
        text += "\n";
    }
    reply(text.data(), text.size());
}

void launch(const Kernel* kernel) {
    alignas(16) static Word values[2 * MAX_PARAMETER_BYTES / sizeof(Word)];
    static char* arguments[32];
    static Word used;
    receive(&gridDim, sizeof gridDim);
    receive(&blockDim, sizeof blockDim);
    used = 0;
    for (int i = 0; i < kernel->parameters; i++) {
        arguments[i] = (char*)&values[used];
        receive(arguments[i], kernel->sizes[i]);
        used += (kernel->sizes[i] + 15) / 16 * 2;
    }
    if (sigsetjmp(abandon, 0) == 0) {
        block::prepare(kernel, arguments);
        in_kernel = true;
        if (COUNTING) {
            sample_grid(counted[names[kernel]]);
        } else {
            run_grid();
            check_guards(values, used);
        }
    } else if (first_fault.empty()) {
        first_fault = "kernel " + names[kernel] + ": " + fault;
    }
    in_kernel = false;
}

void load(const std::string& path) {
    void* module = dlopen(path.c_str(), RTLD_NOW);
    if (!module) die("dlopen", dlerror());
    reply(&module, sizeof module);
}

// Replies with the kernel's address and the sizes of its parameters, or with nothing.
void find(void* module, const std::string& name) {
    const Kernel* kernel = (const Kernel*)dlsym(module, ("emulated_" + name).c_str());
    if (!kernel) return reply("", 0);
    names[kernel] = name;
    Word answer[33] = {Word(kernel)};
    for (int i = 0; i < kernel->parameters; i++) answer[i + 1] = kernel->sizes[i];
    reply(answer, (kernel->parameters + 1) * sizeof(Word));
}

}  // namespace

void fail(const char* format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(fault, sizeof fault, format, values);
    va_end(values);
    siglongjmp(abandon, 1);
}

int main() {
    catch_signals();
    for (;;) {
        Word header[4];
        receive(header, sizeof header);
        const auto [command, address, size, extra] = header;
        switch (command) {
            case ALLOCATE: allocate(address, size); break;
            case FREE: release(address); break;
            case WRITE:
                if (is_live(address, size)) receive((void*)address, size);
                else receive_text(size);
                break;
            case READ: reply(is_live(address, size) ? (char*)address : std::string(size, POISON).data(), size); break;
            case MOVE:
                if (is_live(address, size) && is_live(extra, size)) memmove((void*)address, (void*)extra, size);
                break;
            case FILL:
                if (is_live(address, size)) memset((void*)address, int(extra), size);
                break;
            case LOAD: load(receive_text(size)); break;
            case FIND: find((void*)address, receive_text(size)); break;
            case LAUNCH: launch((const Kernel*)address); break;
            case TRAFFIC: report_traffic(); break;
            case REPORT:
                reply(first_fault.data(), first_fault.size());
                first_fault.clear();
                break;
        }
    }
}
