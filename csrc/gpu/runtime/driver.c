#include "gpu/runtime/driver.h"

#include <dlfcn.h>

gr_driver gr_cu;

#define ENTRY_ROW(name, symbol, parameters) {#symbol, offsetof(gr_driver, name)},
static const struct {
    const char *symbol;
    size_t offset;
} entries[] = {GR_DRIVER_ENTRIES(ENTRY_ROW)};

static const char *explanation(int status)
{
    switch (status) {
    case CU_ERROR_STUB_LIBRARY: return " (libcuda.so.1 is the toolkit's stub, not a driver)";
    case CU_ERROR_NO_DEVICE: return " (the driver sees no GPU)";
    case CU_ERROR_NO_BINARY_FOR_GPU:
    case CU_ERROR_FILE_NOT_FOUND:
        return " (this build has no code for this GPU: see GPURED_CUDA_ARCHS)";
    case CU_ERROR_UNSUPPORTED_PTX_VERSION: return " (the driver is too old for this build)";
    default: return "";
    }
}

int gr_driver_check(int status, const char *doing, gr_error *err)
{
    if (status == CU_SUCCESS) return 0;
    const gr_error_kind kind = status == CU_ERROR_OUT_OF_MEMORY ? GR_MEMORY_ERROR : GR_DEVICE_ERROR;
    const char *name = NULL;
    if (gr_cu.error_name(status, &name) != CU_SUCCESS) name = "CUDA error";
    return gr_fail(err, kind, "%s failed: %s, code %d%s", doing, name, status, explanation(status));
}

int gr_driver_load(gr_error *err)
{
    /* Never closed: memory may be freed as late as the interpreter's last moments. */
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return gr_fail(err, GR_DEVICE_ERROR, "no NVIDIA driver was found (%s)", dlerror());
    for (size_t i = 0; i < sizeof entries / sizeof *entries; i++) {
        void *function = dlsym(library, entries[i].symbol);
        if (!function)
            return gr_fail(err, GR_DEVICE_ERROR, "the NVIDIA driver is too old: it lacks %s",
                           entries[i].symbol);
        memcpy((char *)&gr_cu + entries[i].offset, &function, sizeof function);
    }
    return gr_driver_check(gr_cu.init(0), "starting CUDA", err);
}
