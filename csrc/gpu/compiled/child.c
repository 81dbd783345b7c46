/* The child has a socket as its descriptor 3. It reads the source to the end, and answers with a
 * gr_outcome's letter, a size of 8 bytes, and then a cubin or a message of that size. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for the sockets' flags. */

#include "gpu/compiled/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "gpu/compiled/service.h"
#include "gpu/tuning.h"

enum { CHILD_SOCKET = 3, POLL_MILLISECONDS = 10, LARGEST_ANSWER_BYTES = 1 << 28 };

typedef struct {
    pid_t pid;
    int socket;
    time_t deadline;
    const atomic_bool *stops;
} child;

static time_t seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec;
}

/* Returns 0 or an errno. Unlike fork, posix_spawn copies nothing of a large process. */
static int spawn(child *c, int its_socket)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, its_socket, CHILD_SOCKET);
    for (int standard = 0; standard < CHILD_SOCKET; standard++)
        posix_spawn_file_actions_addopen(&files, standard, "/dev/null", O_RDWR, 0);

    /* In a group of its own it misses the terminal's Ctrl-C, and its children die with it. */
    posix_spawnattr_t attributes;
    sigset_t none;
    sigset_t all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_SETSIGMASK);

    const int status = posix_spawn(&c->pid, gr_compiling.command[0], &files, &attributes,
                                   gr_compiling.command, gr_compiling.environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return status;
}

static int start(child *c, gr_error *err)
{
    int ends[2];
    int status = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 ? errno : 0;
    if (status == 0) {
        c->socket = ends[0];
        status = spawn(c, ends[1]);
        close(ends[1]);
        if (status != 0) close(ends[0]);
    }
    if (status == 0) return 0;
    return gr_fail(err, GR_DEVICE_ERROR, "the compiler's process, '%s', did not start: %s",
                   gr_compiling.command[0], strerror(status));
}

/* The program may reap all its children, ours too, and the id is then no longer ours to use. */
typedef enum { RUNNING, EXITED, REAPED } child_state;

static child_state state_of(const child *c)
{
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)c->pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0) return REAPED;
    return info.si_pid ? EXITED : RUNNING;
}

static void end(const child *c)
{
    if (state_of(c) != REAPED) {
        kill(-c->pid, SIGKILL);
        waitpid(c->pid, NULL, 0);
    }
    close(c->socket);
}

/* Sends the bytes for POLLOUT, and receives them for POLLIN. */
static int transfer(const child *c, short direction, void *data, size_t size, gr_error *err)
{
    for (size_t done = 0; done < size;) {
        if (*c->stops) return gr_fail(err, GR_DEVICE_ERROR, "the process is exiting");
        if (seconds_now() > c->deadline)
            return gr_fail(err, GR_DEVICE_ERROR, "the compiler took too long, and was stopped");
        /* The socket may outlive the child, if the program forked just as that was starting. */
        const bool was_running = state_of(c) == RUNNING;
        poll(&(struct pollfd){c->socket, direction, 0}, 1, POLL_MILLISECONDS);
        char *rest = (char *)data + done;
        const ssize_t moved = direction == POLLIN
                                  ? recv(c->socket, rest, size - done, MSG_DONTWAIT)
                                  : send(c->socket, rest, size - done, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (moved > 0)
            done += (size_t)moved;
        else if (moved == 0 || errno != EAGAIN || !was_running)
            return gr_fail(err, GR_DEVICE_ERROR, "the compiler crashed");
    }
    return 0;
}

static int converse(const child *c, gr_bytes source, char *letter, gr_bytes *answer, gr_error *err)
{
    uint64_t size = 0;
    if (transfer(c, POLLOUT, source.data, source.size, err) < 0) return -1;
    shutdown(c->socket, SHUT_WR);
    if (transfer(c, POLLIN, letter, 1, err) < 0 || transfer(c, POLLIN, &size, sizeof size, err) < 0)
        return -1;
    *answer = (gr_bytes){size < LARGEST_ANSWER_BYTES ? calloc(size + 1, 1) : NULL, size};
    if (!answer->data) return gr_fail(err, GR_MEMORY_ERROR, "no room for the compiler's answer");
    return transfer(c, POLLIN, answer->data, size, err);
}

gr_outcome gr_compile_in_child(gr_bytes source, const atomic_bool *stops, gr_bytes *cubin,
                               gr_error *err)
{
    child c = {.deadline = seconds_now() + gr_tuning.compile_seconds, .stops = stops};
    if (start(&c, err) < 0) return GR_COMPILER_FAILED;
    gr_counts.compilations++;
    char letter = 0;
    const int status = converse(&c, source, &letter, cubin, err);
    end(&c);
    if (status == 0 && letter == GR_MADE_CUBIN) return GR_MADE_CUBIN;
    if (status == 0) gr_fail(err, GR_DEVICE_ERROR, "%s", cubin->data);
    gr_bytes_free(cubin);
    return letter == GR_NO_COMPILER ? GR_NO_COMPILER : GR_COMPILER_FAILED;
}
