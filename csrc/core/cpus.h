/* How many CPUs this process can keep busy. */
#ifndef GR_CPUS_H
#define GR_CPUS_H

/* The fewer of those in its affinity mask and of those that its cgroups' quotas pay for. */
int gr_usable_cpus(void);

/* The least of those quotas in CPUs, rounded up; or INT_MAX if there is none. `memberships` is a
 * file like /proc/self/cgroup, and `mount` a folder like /sys/fs/cgroup. */
int gr_quota_cpus(const char *memberships, const char *mount);

#endif
