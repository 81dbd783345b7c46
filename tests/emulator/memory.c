/* Device memory. Each allocation has its own mapping, and ends at an unmapped page or as near as
 * 16-byte alignment allows. The bytes around it stay poisoned. */
#include "emulator.h"

#include <stdlib.h>
#include <sys/mman.h>

typedef struct allocation {
    struct allocation *next;
    unsigned char *pages, *start;
    size_t page_bytes, bytes;
    int device;
    bool is_open;
} allocation;

static allocation *allocations;

/* Freed mappings are kept a while, so that a use after free finds no newer allocation there. */
enum { QUARANTINE = 64 };
static allocation *quarantine[QUARANTINE];
static unsigned n_released;

int emu_allocate(int device, size_t bytes, uint64_t *address)
{
    size_t page_bytes = gr_round_up((int64_t)bytes, EMU_PAGE);
    allocation *a = malloc(sizeof *a);
    unsigned char *mapping =
        mmap(NULL, page_bytes + 2L * EMU_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!a || mapping == MAP_FAILED) abort();
    unsigned char *pages = mapping + EMU_PAGE;
    unsigned char *start = pages + page_bytes - gr_round_up((int64_t)bytes, 16);
    *a = (allocation){allocations, pages, start, page_bytes, bytes, device, false};
    allocations = a;
    mprotect(pages, page_bytes, PROT_READ | PROT_WRITE);
    memset(pages, EMU_POISON, page_bytes);
    mprotect(pages, page_bytes, PROT_NONE);
    *address = (uintptr_t)start;
    return CU_SUCCESS;
}

int emu_release(uint64_t address)
{
    allocation **link = &allocations;
    while (*link && (uintptr_t)(*link)->start != address) link = &(*link)->next;
    allocation *a = *link;
    if (!a) return emu_fail(EMU_INVALID_VALUE, "%#lx is freed but not allocated", address);
    *link = a->next;
    madvise(a->pages, a->page_bytes, MADV_DONTNEED);

    allocation **oldest = &quarantine[n_released++ % QUARANTINE];
    if (*oldest) munmap((*oldest)->pages - EMU_PAGE, (*oldest)->page_bytes + 2L * EMU_PAGE);
    free(*oldest);
    *oldest = a;
    return CU_SUCCESS;
}

size_t emu_bytes_in_use(int device)
{
    size_t bytes = 0;
    for (const allocation *a = allocations; a; a = a->next)
        if (a->device == device) bytes += a->bytes;
    return bytes;
}

/* The allocation whose mapping, guard pages included, holds the address. */
static allocation *find(uint64_t address)
{
    allocation *a = allocations;
    while (a && address - (uintptr_t)(a->pages - EMU_PAGE) >= a->page_bytes + 2L * EMU_PAGE)
        a = a->next;
    return a;
}

int emu_device_of(uint64_t address)
{
    const allocation *a = find(address);
    return a ? a->device : -1;
}

bool emu_is_shared[EMU_MAX_DEVICES][EMU_MAX_DEVICES];

int emu_open(int device, uint64_t address, size_t bytes)
{
    allocation *a = find(address);
    if (!a) return emu_fail(EMU_ILLEGAL_ADDRESS, "%#lx is in no live allocation", address);
    uint64_t offset = address - (uintptr_t)a->start;
    if (offset > a->bytes || bytes > a->bytes - offset)
        return emu_fail(EMU_ILLEGAL_ADDRESS,
                        "access at offset %ld leaves an allocation of %zu bytes", (long)offset,
                        a->bytes);
    if (a->device != device && !emu_is_shared[a->device][device])
        return emu_fail(EMU_ILLEGAL_ADDRESS, "device %d touched memory of device %d", device,
                        a->device);
    mprotect(a->pages, a->page_bytes, PROT_READ | PROT_WRITE);
    a->is_open = true;
    return CU_SUCCESS;
}

/* Returns whether the bytes were still poisoned, and leaves them so. */
static bool repoison(unsigned char *from, const unsigned char *to)
{
    size_t bytes = to - from;
    bool was_intact = bytes == 0 || (*from == EMU_POISON && !memcmp(from, from + 1, bytes - 1));
    memset(from, EMU_POISON, bytes);
    return was_intact;
}

int emu_close_all(void)
{
    int status = CU_SUCCESS;
    for (allocation *a = allocations; a; a = a->next) {
        if (!a->is_open) continue;
        if (!repoison(a->pages, a->start))
            status =
                emu_fail(EMU_ILLEGAL_ADDRESS, "write before an allocation of %zu bytes", a->bytes);
        if (!repoison(a->start + a->bytes, a->pages + a->page_bytes))
            status =
                emu_fail(EMU_ILLEGAL_ADDRESS, "write after an allocation of %zu bytes", a->bytes);
        mprotect(a->pages, a->page_bytes, PROT_NONE);
        a->is_open = false;
    }
    return status;
}
