/* Runs a grid, a block at a time, and turns a kernel's faults into a report and an error. */
#include "emulator.h"
#include "fibers.h"

#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>

void *emu_shared;

/* Dynamic shared memory ends here, between unmapped stretches as long as the most there can be. */
static char *shared_end;

static const emu_kernel *running;

/* An alignment check that fails is compiled to an illegal instruction. */
static const int trapped[] = {SIGSEGV, SIGILL, SIGFPE};
enum { N_TRAPPED = sizeof trapped / sizeof *trapped };
static struct sigaction untrapped[N_TRAPPED];

static void restore_signals(void)
{
    for (int i = 0; i < N_TRAPPED; i++) sigaction(trapped[i], &untrapped[i], NULL);
}

static int explain_fault(int signal, char *address)
{
    if (signal == SIGILL) return emu_fail(EMU_MISALIGNED_ADDRESS, "misaligned access, or a trap");
    if (signal == SIGFPE) return emu_fail(EMU_LAUNCH_FAILED, "integer division by zero");
    if (labs(address - shared_end) < 2L * EMU_MAX_SHARED_BYTES)
        return emu_fail(EMU_ILLEGAL_ADDRESS,
                        "access at offset %ld leaves %ld bytes of shared memory",
                        address - (char *)emu_shared, shared_end - (char *)emu_shared);
    /* No fault at all, if this is the kernel's first touch of an allocation. */
    return emu_open(running->device, (uintptr_t)address, 1);
}

static void on_fault(int signal, siginfo_t *info, void *context)
{
    if (!emu_on_fiber()) { /* Another thread's crash: let it happen again, without us. */
        restore_signals();
        return;
    }
    int status = explain_fault(signal, info->si_addr);
    if (status == CU_SUCCESS) return;
    char *code = (char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    Dl_info where;
    if (dladdr(code, &where))
        emu_fail(status, "for the line: addr2line -ipe %s %#lx", where.dli_fname,
                 code - (char *)where.dli_fbase);
    emu_abandon_block(status);
}

static void trap_signals(void)
{
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER};
    for (int i = 0; i < N_TRAPPED; i++) sigaction(trapped[i], &action, &untrapped[i]);
}

static void map_shared(void)
{
    const size_t most = EMU_MAX_SHARED_BYTES;
    char *mapping = mmap(NULL, 4 * most, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) abort();
    mprotect(mapping + most, most, PROT_READ | PROT_WRITE);
    shared_end = mapping + 2 * most;
}

typedef struct {
    size_t module_id;
    void *start;
    size_t bytes;
} static_shared;

/* Static __shared__ variables are a module's thread-local ones. */
static int find_static_shared(struct dl_phdr_info *info, size_t size, void *result)
{
    static_shared *found = result;
    if (info->dlpi_tls_modid != found->module_id) return 0;
    found->start = info->dlpi_tls_data;
    for (int i = 0; i < info->dlpi_phnum; i++)
        if (info->dlpi_phdr[i].p_type == PT_TLS) found->bytes = info->dlpi_phdr[i].p_memsz;
    return 1;
}

static static_shared static_shared_of(void *module)
{
    static_shared found = {0};
    dlsym(module, "emu_static_shared"); /* Looking one up allocates them all for this thread. */
    dlinfo(module, RTLD_DI_TLS_MODID, &found.module_id);
    dl_iterate_phdr(find_static_shared, &found);
    return found;
}

int emu_launch(const emu_kernel *kernel, unsigned blocks, unsigned threads, size_t shared_bytes,
               const void *parameter)
{
    static unsigned launches;
    if (!shared_end) map_shared();
    emu_shared = shared_end - gr_round_up((int64_t)shared_bytes, 16);
    static_shared statics = static_shared_of(kernel->module);
    running = kernel;
    gridDim = (emu_index){blocks, 1, 1};
    blockDim = (emu_index){threads, 1, 1};

    /* The orders follow no short cycle, which could fall in step with a test's launches. */
    unsigned order = ++launches * 0x9E3779B9U >> 30;
    int status = CU_SUCCESS;
    trap_signals();
    for (unsigned b = 0; b < blocks && !status; b++) {
        blockIdx.x = order & 2 ? blocks - 1 - b : b;
        memset(emu_shared, EMU_POISON, shared_bytes);
        memset(statics.start, EMU_POISON, statics.bytes);
        status = emu_run_block(kernel, parameter, (order ^ b) & 1);
    }
    restore_signals();
    if (status) emu_fail(status, "in block %u", blockIdx.x);
    int margins = emu_close_all();
    if (!status && !margins) return CU_SUCCESS;
    return emu_fail(status ? status : margins, "in %s<<<%u, %u, %zu>>>", kernel->name, blocks,
                    threads, shared_bytes);
}
