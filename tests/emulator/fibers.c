/* The threads of one block, as fibers. A thread runs alone until it waits, and a warp runs alone
 * until the next barrier, which is as far out of step as a GPU could put them. */
#include "fibers.h"
#include "emulator.h"

#include <stdlib.h>
#include <sys/mman.h>

#ifndef __x86_64__
#error "The emulator's context switch is written for x86-64."
#endif

emu_index threadIdx, blockIdx, blockDim, gridDim;

typedef enum { READY, AT_EXCHANGE, AT_BARRIER, RETURNED } thread_state;

typedef struct {
    void *stack_pointer;
    thread_state state;
    unsigned mask;  /* Of the exchange that it waits at. */
    uint64_t value; /* Offered to that exchange, or the line of its barrier. */
} thread;

enum { STACK_BYTES = 256 << 10, SAVED_REGISTERS = 6 };

static struct {
    const emu_kernel *kernel;
    const void *parameter;
    bool backwards;
    int status;
    int waiting, votes, last_votes; /* At the barrier. */
    uint64_t exchanged[EMU_WARP];
    thread threads[EMU_MAX_THREADS];
    void *scheduler;
} block;

static char *stacks;

/* Saves the callee-saved registers and the stack pointer in `*from`, and resumes `to`. */
void emu_switch(void **from, void *to) __attribute__((visibility("hidden")));
__asm__(".text\n"
        "emu_switch:\n"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "pop %rax; jmp *%rax\n");

static void wait_in(thread_state state)
{
    thread *self = &block.threads[threadIdx.x];
    self->state = state;
    emu_switch(&self->stack_pointer, block.scheduler);
}

bool emu_on_fiber(void)
{
    uintptr_t offset = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)stacks;
    return offset < (size_t)EMU_MAX_THREADS * STACK_BYTES;
}

_Noreturn void emu_abandon_block(int status)
{
    block.status = emu_fail(status, "in thread %u", threadIdx.x);
    wait_in(RETURNED);
    abort();
}

int emu_barrier(int vote, int line)
{
    block.waiting++;
    block.votes += vote != 0;
    block.threads[threadIdx.x].value = line;
    wait_in(AT_BARRIER);
    return block.last_votes;
}

const uint64_t *emu_exchange(unsigned *mask, uint64_t value)
{
    thread *self = &block.threads[threadIdx.x];
    if (!(*mask >> threadIdx.x % EMU_WARP & 1))
        emu_abandon_block(emu_fail(EMU_LAUNCH_FAILED, "mask %#x lacks the calling lane", *mask));
    self->mask = *mask;
    self->value = value;
    wait_in(AT_EXCHANGE);
    *mask = self->mask;
    return block.exchanged;
}

static void thread_main(void)
{
    block.kernel->entry(block.parameter);
    wait_in(RETURNED);
}

static void start_thread(unsigned t)
{
    /* The stagger keeps the stacks' tops out of one another's cache sets. */
    void **top = (void **)(stacks + (t + 1L) * STACK_BYTES - t % 64 * 320L);
    top[-1] = NULL; /* In place of a return address, which also aligns the frame. */
    top[-2] = (void *)thread_main;
    block.threads[t] = (thread){.stack_pointer = top - 2 - SAVED_REGISTERS, .state = READY};
}

static unsigned in_order(unsigned i, unsigned count) { return block.backwards ? count - 1 - i : i; }

/* Wakes each group of lanes that are all waiting with the same mask. Returns whether any woke. */
static bool complete_exchanges(thread *lanes, unsigned count)
{
    unsigned live = 0;
    for (unsigned i = 0; i < count; i++) live |= (unsigned)(lanes[i].state != RETURNED) << i;
    bool any = false;
    for (unsigned first = 0; first < count; first++) {
        if (lanes[first].state != AT_EXCHANGE) continue;
        unsigned mask = lanes[first].mask, arrived = 0;
        for (unsigned i = first; i < count; i++)
            arrived |= (unsigned)(lanes[i].state == AT_EXCHANGE && lanes[i].mask == mask) << i;
        if (arrived != (mask & live)) continue;
        for (unsigned i = first; i < count; i++) {
            if (!(arrived >> i & 1)) continue;
            block.exchanged[i] = lanes[i].value;
            lanes[i].mask = arrived;
            lanes[i].state = READY;
        }
        any = true;
    }
    return any;
}

/* Until each lane has returned or reached a barrier. */
static int run_warp(unsigned first)
{
    thread *lanes = &block.threads[first];
    unsigned count = gr_min(EMU_WARP, blockDim.x - first);
    do {
        for (unsigned i = 0; i < count; i++) {
            unsigned lane = in_order(i, count);
            if (lanes[lane].state != READY) continue;
            threadIdx.x = first + lane;
            emu_switch(&block.scheduler, lanes[lane].stack_pointer);
            if (block.status) return block.status;
        }
    } while (complete_exchanges(lanes, count));

    for (unsigned i = 0; i < count; i++)
        if (lanes[i].state == AT_EXCHANGE)
            return emu_fail(EMU_LAUNCH_FAILED, "deadlock: thread %u waits for lanes %#x", first + i,
                            lanes[i].mask);
    return CU_SUCCESS;
}

static int complete_barrier(void)
{
    uint64_t line = 0;
    for (unsigned t = 0; t < blockDim.x; t++) {
        thread *waiter = &block.threads[t];
        if (waiter->state != AT_BARRIER) continue;
        if (line && waiter->value != line)
            return emu_fail(EMU_LAUNCH_FAILED,
                            "deadlock: threads wait at barriers on lines %lu and %lu", line,
                            waiter->value);
        line = waiter->value;
        waiter->state = READY;
    }
    block.last_votes = block.votes;
    return CU_SUCCESS;
}

static void map_stacks(void)
{
    stacks = mmap(NULL, (size_t)EMU_MAX_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (stacks == MAP_FAILED) abort();
    for (size_t t = 0; t < EMU_MAX_THREADS; t++)
        mprotect(stacks + t * STACK_BYTES, EMU_PAGE, PROT_NONE);
}

int emu_run_block(const emu_kernel *kernel, const void *parameter, bool backwards)
{
    if (!stacks) map_stacks();
    block.kernel = kernel;
    block.parameter = parameter;
    block.backwards = backwards;
    block.status = CU_SUCCESS;
    for (unsigned t = 0; t < blockDim.x; t++) start_thread(t);

    unsigned warps = gr_ceil_div(blockDim.x, EMU_WARP);
    int status = CU_SUCCESS;
    do {
        block.waiting = block.votes = 0;
        for (unsigned w = 0; w < warps && !status; w++)
            status = run_warp(in_order(w, warps) * EMU_WARP);
        if (!status) status = complete_barrier();
    } while (!status && block.waiting > 0);
    return status;
}
