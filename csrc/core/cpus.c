#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for sched_getaffinity. */

#include "core/cpus.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/base.h"

/* The first or second number in a file, or 0 if there is none, as for "max". */
static int64_t number_in(const char *folder, const char *name, bool second)
{
    char path[2 * PATH_MAX];
    char text[64] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    const bool was_read = fgets(text, sizeof text, file);
    fclose(file);
    char *rest = text;
    const int64_t first = was_read ? strtoll(text, &rest, 10) : 0;
    return second ? strtoll(rest, NULL, 10) : first;
}

static int64_t quota_of(const char *folder, bool is_v2)
{
    const int64_t quota = number_in(folder, is_v2 ? "cpu.max" : "cpu.cfs_quota_us", false);
    if (quota <= 0) return INT_MAX;
    const int64_t period = number_in(folder, is_v2 ? "cpu.max" : "cpu.cfs_period_us", is_v2);
    return period > 0 ? gr_ceil_div(quota, period) : INT_MAX;
}

/* Every ancestor's quota binds too. In a container, the mount itself may be the group. */
static int64_t least_quota(const char *mount, const char *group, bool is_v2)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s%s", mount, is_v2 ? "" : "/cpu", group);
    char *const top = folder + strnlen(mount, sizeof folder - 1);
    int64_t least = quota_of(folder, is_v2);
    for (char *slash; (slash = strrchr(top, '/'));) {
        *slash = '\0';
        least = gr_min(least, quota_of(folder, is_v2));
    }
    return least;
}

static bool lists_cpu(char *controllers)
{
    while (controllers)
        if (strcmp(strsep(&controllers, ","), "cpu") == 0) return true;
    return false;
}

int gr_quota_cpus(const char *memberships, const char *mount)
{
    int64_t least = INT_MAX;
    FILE *file = fopen(memberships, "re");
    if (!file) return INT_MAX;
    /* Each line is "number:controllers:group". Version 2 of cgroups lists no controllers. */
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        if (!rest) continue;
        const bool is_v2 = *controllers == '\0';
        if (is_v2 || lists_cpu(controllers))
            least = gr_min(least, least_quota(mount, strsep(&rest, "\n"), is_v2));
    }
    fclose(file);
    return (int)least;
}

int gr_usable_cpus(void)
{
    cpu_set_t allowed;
    const int64_t in_mask = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                                ? CPU_COUNT(&allowed)
                                : gr_max(sysconf(_SC_NPROCESSORS_ONLN), 1);
    return (int)gr_min(in_mask, gr_quota_cpus("/proc/self/cgroup", "/sys/fs/cgroup"));
}
