/* Loading kernels from their fatbins on first use, and launching them. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for dladdr. */

#include <dlfcn.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "gpu/runtime/device.h"
#include "gpu/runtime/driver.h"
#include "gpu/runtime/loadable.h"

typedef struct module {
    struct module *next;
    void *handle;
    char name[];
} module;

typedef struct loaded_kernel {
    struct loaded_kernel *next;
    const gr_kernel *kernel;
} loaded_kernel;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static module *modules[GR_MAX_GPUS];
static loaded_kernel *kernels[GR_MAX_GPUS];

static char folder[PATH_MAX];

static void find_folder(void)
{
    const char *chosen = getenv("GPURED_KERNEL_DIR");
    Dl_info self;
    if (chosen) {
        snprintf(folder, sizeof folder, "%s", chosen);
    } else if (dladdr(folder, &self)) {
        const int length = (int)(strrchr(self.dli_fname, '/') - self.dli_fname);
        snprintf(folder, sizeof folder, "%.*s/kernels", length, self.dli_fname);
    }
}

const char *gr_kernel_folder(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_folder);
    return folder;
}

static int check(int status, const char *verb, const gr_kernel *kernel, gr_error *err)
{
    if (status == CU_SUCCESS) return 0;
    char doing[200];
    if (kernel->module)
        snprintf(doing, sizeof doing, "%s %s of %s.fatbin", verb, kernel->name, kernel->module);
    else
        snprintf(doing, sizeof doing, "%s a compiled kernel", verb);
    return gr_driver_check(status, doing, err);
}

static int load_module(int device, const char *name, void **handle)
{
    for (const module *m = modules[device]; m; m = m->next) {
        if (strcmp(m->name, name) != 0) continue;
        *handle = m->handle;
        return CU_SUCCESS;
    }
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s.fatbin", gr_kernel_folder(), name);
    const int status = gr_cu.module_load(handle, path);
    if (status != CU_SUCCESS) return status;
    const size_t name_bytes = strlen(name) + 1;
    module *m = malloc(sizeof *m + name_bytes);
    if (!m) return CU_ERROR_OUT_OF_MEMORY;
    *m = (module){modules[device], *handle};
    memcpy(m->name, name, name_bytes);
    modules[device] = m;
    return CU_SUCCESS;
}

int gr_kernel_bind(int device, gr_kernel *kernel, void *module_handle)
{
    void *function = NULL;
    int fixed_bytes = 0;
    int status = gr_cu.module_function(&function, module_handle, kernel->name);
    if (status == CU_SUCCESS)
        status = gr_cu.function_get(&fixed_bytes, CU_FUNCTION_SHARED_SIZE_BYTES, function);
    if (status == CU_SUCCESS)
        status = gr_cu.function_set(function, CU_FUNCTION_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                    gr_gpu_limits_of(device)->shared_bytes_per_block - fixed_bytes);
    if (status == CU_SUCCESS) kernel->loaded[device] = function;
    return status;
}

static int load_function(int device, gr_kernel *kernel)
{
    void *handle = NULL;
    loaded_kernel *loaded = malloc(sizeof *loaded);
    int status = loaded ? load_module(device, kernel->module, &handle) : CU_ERROR_OUT_OF_MEMORY;
    if (status == CU_SUCCESS) status = gr_kernel_bind(device, kernel, handle);
    if (status != CU_SUCCESS) {
        free(loaded);
        return status;
    }
    *loaded = (loaded_kernel){kernels[device], kernel};
    kernels[device] = loaded;
    return CU_SUCCESS;
}

static void *function_of(int device, gr_kernel *kernel, gr_error *err)
{
    if (!kernel->loaded[device]) {
        pthread_mutex_lock(&lock);
        if (!kernel->loaded[device]) check(load_function(device, kernel), "loading", kernel, err);
        pthread_mutex_unlock(&lock);
    }
    return kernel->loaded[device];
}

int gr_kernel_launch(const gr_queue *queue, gr_kernel *kernel, gr_grid grid, const void *parameter,
                     gr_error *err)
{
    if (grid.blocks < 1 || grid.blocks > INT32_MAX)
        return gr_fail(err, GR_DEVICE_ERROR, "cannot launch %s with %" PRId64 " blocks",
                       kernel->name, grid.blocks);
    void *function = function_of(queue->device, kernel, err);
    if (!function) return -1;
    void *parameters[] = {(void *)parameter};
    const int status =
        gr_cu.launch(function, (unsigned)grid.blocks, 1, 1, (unsigned)grid.threads, 1, 1,
                     (unsigned)grid.shared_bytes, queue->stream, parameters, NULL);
    if (!kernel->module) gr_loadable_note_launch(queue, kernel);
    return check(status, "launching", kernel, err);
}

static bool is_used(int device, const char *module_name, const char *name)
{
    for (const loaded_kernel *k = kernels[device]; k; k = k->next)
        if (strcmp(k->kernel->module, module_name) == 0 && strcmp(k->kernel->name, name) == 0)
            return true;
    return false;
}

int gr_list_kernels(const gr_queue *queue, gr_kernel_list *list, gr_error *err)
{
    void *handle = NULL;
    void *functions[GR_MAX_MODULE_KERNELS];
    pthread_mutex_lock(&lock);
    int status = load_module(queue->device, list->module, &handle);
    if (status == CU_SUCCESS) status = gr_cu.module_size(&list->count, handle);
    if (status == CU_SUCCESS && list->count > GR_MAX_MODULE_KERNELS)
        status = CU_ERROR_OUT_OF_MEMORY;
    if (status == CU_SUCCESS) status = gr_cu.module_functions(functions, list->count, handle);
    for (unsigned i = 0; status == CU_SUCCESS && i < list->count; i++) {
        status = gr_cu.function_name(&list->names[i], functions[i]);
        if (status == CU_SUCCESS)
            list->is_used[i] = is_used(queue->device, list->module, list->names[i]);
    }
    pthread_mutex_unlock(&lock);
    return gr_driver_check(status, "listing kernels", err);
}
