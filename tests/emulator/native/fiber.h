// Stacks that can be left and taken up again.
#pragma once
#include <cstddef>

#if defined(__x86_64__) && defined(__ELF__) && !defined(EMULATOR_UCONTEXT)

// `swapcontext` makes a system call for each switch, and a shuffle needs a switch for each thread.
extern "C" void switch_stacks(void** from, void* to);
asm(R"(
    .pushsection .text
switch_stacks:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");

struct Fiber {
    void* top;

    // `entry` must never return.
    void prepare(char* stack, size_t size, void (*entry)()) {
        void** end = (void**)(stack + size);
        end[-2] = (void*)entry;
        top = end - 8;
    }
    void switch_to(Fiber& other) { switch_stacks(&top, other.top); }
};

#else
#include <ucontext.h>

struct Fiber {
    ucontext_t context;

    void prepare(char* stack, size_t size, void (*entry)()) {
        getcontext(&context);
        context.uc_stack.ss_sp = stack;
        context.uc_stack.ss_size = size;
        makecontext(&context, entry, 0);
    }
    void switch_to(Fiber& other) { swapcontext(&context, &other.context); }
};

#endif
