/* An entry is one file, named by its source's hash: the source, the cubin, and its hash. The
 * source is compared whole, so two that share a name only displace each other. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for scandirat. */

#include "gpu/compiled/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "gpu/compiled/service.h"
#include "gpu/tuning.h"

enum { NAME_BYTES = 32 };

static void name_entry(char *name, uint64_t number, const char *suffix)
{
    snprintf(name, NAME_BYTES, "%016" PRIx64 ".%s", number, suffix);
}

/* Opens what is ours alone: a cubin that another user could write would run with our data. */
static int open_private(int folder, const char *name, int flags, struct stat *about)
{
    /* Without O_NONBLOCK, opening a pipe would wait for its writer. */
    const int file = openat(folder, name, flags | O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0) return -1;
    if (fstat(file, about) == 0 && about->st_uid == geteuid() &&
        !(about->st_mode & (S_IWGRP | S_IWOTH)))
        return file;
    close(file);
    errno = EPERM;
    return -1;
}

static int open_folder(void)
{
    struct stat about;
    return open_private(AT_FDCWD, gr_compiling.cache_folder, O_DIRECTORY, &about);
}

static int make_folder(void)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/", gr_compiling.cache_folder);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(path, S_IRWXU) < 0 && access(path, F_OK) < 0) return -1;
        *slash = '/';
    }
    return open_folder();
}

const char *gr_cache_problem(void)
{
    const int folder = make_folder();
    const bool is_usable = folder >= 0 && faccessat(folder, ".", W_OK, AT_EACCESS) == 0;
    const int reason = errno;
    if (folder >= 0) close(folder);
    if (is_usable) return NULL;
    return reason == EPERM ? "another user owns it, or can write to it" : "it cannot be written";
}

static bool read_entry(int file, size_t file_bytes, gr_bytes source, gr_bytes *cubin)
{
    uint64_t hash = 0;
    if (file_bytes <= sizeof hash + source.size || file_bytes > (size_t)gr_tuning.cache_bytes)
        return false;
    cubin->size = file_bytes - sizeof hash - source.size;
    cubin->data = malloc(cubin->size);
    char *stored = malloc(source.size);
    const struct iovec parts[] = {
        {stored, source.size}, {cubin->data, cubin->size}, {&hash, sizeof hash}};
    const bool is_sound = stored && cubin->data && readv(file, parts, 3) == (ssize_t)file_bytes &&
                          memcmp(stored, source.data, source.size) == 0 &&
                          hash == gr_hash(cubin->data, cubin->size);
    free(stored);
    if (!is_sound) gr_bytes_free(cubin);
    return is_sound;
}

bool gr_cache_read(gr_bytes source, gr_bytes *cubin)
{
    char name[NAME_BYTES];
    name_entry(name, gr_hash(source.data, source.size), "kernel");
    const int folder = open_folder();
    if (folder < 0) return false;
    struct stat about;
    const int file = open_private(folder, name, 0, &about);
    close(folder);
    if (file < 0) return false;
    const bool found = read_entry(file, (size_t)about.st_size, source, cubin);
    if (found) futimens(file, NULL); /* Pruning goes by the time of last use. */
    close(file);
    return found;
}

typedef struct {
    const char *name;
    int64_t bytes, used_ns;
} listed;

static int newest_first(const void *a, const void *b)
{
    const int64_t first = ((const listed *)a)->used_ns;
    const int64_t second = ((const listed *)b)->used_ns;
    return (first < second) - (first > second);
}

/* Drafts count too, so that one whose writer was killed goes in the end. */
static int is_ours(const struct dirent *item)
{
    const char *suffix = item->d_name + strspn(item->d_name, "0123456789abcdef");
    return strcmp(suffix, ".kernel") == 0 || strcmp(suffix, ".draft") == 0;
}

/* Keeps the most recently used files that fit in the limit. */
static void prune(int folder)
{
    struct dirent **items = NULL;
    const int count = scandirat(folder, ".", &items, is_ours, NULL);
    listed *files = count > 0 ? calloc((size_t)count, sizeof *files) : NULL;
    size_t n_files = 0;
    for (int i = 0; files && i < count; i++) {
        struct stat about;
        if (fstatat(folder, items[i]->d_name, &about, AT_SYMLINK_NOFOLLOW) < 0) continue;
        const int64_t used_ns = about.st_mtim.tv_sec * 1000000000 + about.st_mtim.tv_nsec;
        files[n_files++] = (listed){items[i]->d_name, about.st_size, used_ns};
    }
    if (files) qsort(files, n_files, sizeof *files, newest_first);
    int64_t total_bytes = 0;
    for (size_t i = 0; i < n_files; i++) {
        total_bytes += files[i].bytes;
        if (total_bytes > gr_tuning.cache_bytes) unlinkat(folder, files[i].name, 0);
    }
    free(files);
    for (int i = 0; i < count; i++) free(items[i]);
    free((void *)items);
}

/* A reader sees all of an entry or none, since it gets its name only once it is written. */
static void write_entry(int folder, gr_bytes source, gr_bytes cubin)
{
    uint64_t random = 0;
    if (getrandom(&random, sizeof random, GRND_NONBLOCK) < 0) return;
    char draft[NAME_BYTES];
    char name[NAME_BYTES];
    name_entry(draft, random, "draft");
    name_entry(name, gr_hash(source.data, source.size), "kernel");
    const int file =
        openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0) return;
    uint64_t hash = gr_hash(cubin.data, cubin.size);
    const struct iovec parts[] = {
        {source.data, source.size}, {cubin.data, cubin.size}, {&hash, sizeof hash}};
    const bool is_whole =
        writev(file, parts, 3) == (ssize_t)(sizeof hash + source.size + cubin.size);
    if (close(file) < 0 || !is_whole || renameat(folder, draft, folder, name) < 0)
        unlinkat(folder, draft, 0);
}

void gr_cache_write(gr_bytes source, gr_bytes cubin)
{
    const int folder = make_folder();
    if (folder < 0) return;
    write_entry(folder, source, cubin);
    prune(folder);
    close(folder);
}
