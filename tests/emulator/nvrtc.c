/* A stand-in for NVRTC, which compiles a source for the emulator with generated.py. Its "cubin" is
 * the path of the shared object. GPURED_EMULATOR_NVRTC makes it fail in some way. */
#define _GNU_SOURCE /* NOLINT: for asprintf and getdelim. */

#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS = 0, ERROR_COMPILATION = 6 };

/* A process compiles one program. The output is the cubin, or else the log. */
static const char *source;
static char *output;

static bool fault_is(const char *name)
{
    const char *fault = getenv("GPURED_EMULATOR_NVRTC");
    return fault && strcmp(fault, name) == 0;
}

int nvrtcVersion(int *major, int *minor)
{
    *major = fault_is("old") ? 12 : 13;
    *minor = fault_is("new") ? 99 : 0;
    return SUCCESS;
}

int nvrtcCreateProgram(void **program, const char *text, const char *name, int n_headers,
                       const char **headers, const char **header_names)
{
    source = *program = strdup(text);
    return SUCCESS;
}

static int translate(void)
{
    FILE *input = tmpfile();
    char *command = NULL;
    if (!input || fputs(source, input) < 0 || fflush(input) < 0 ||
        asprintf(&command, "%s /dev/fd/%d 2>&1", GENERATED_COMMAND, fileno(input)) < 0)
        abort();
    unsetenv("LD_PRELOAD"); /* A sanitizer would only slow the C++ compiler. */
    FILE *answer = popen(command, "r");
    size_t room = 0;
    if (!answer || getdelim(&output, &room, '\0', answer) < 0) abort();
    return pclose(answer) == 0 ? SUCCESS : ERROR_COMPILATION;
}

int nvrtcCompileProgram(void *program, int n_options, const char **options)
{
    if (fault_is("crash")) raise(SIGKILL);
    if (fault_is("hang")) {
        const char *notice = getenv("GPURED_EMULATOR_NOTICE"); /* A test waits for this link. */
        char *id = NULL;
        if (notice && (asprintf(&id, "%d", getpid()) < 0 || symlink(id, notice) < 0)) abort();
        for (;;) pause();
    }
    if (!fault_is("error") && !fault_is("garbage")) return translate();
    output = "planted nonsense";
    return fault_is("error") ? ERROR_COMPILATION : SUCCESS;
}

int nvrtcGetCUBINSize(void *program, size_t *size)
{
    *size = strlen(output) + 1;
    return SUCCESS;
}

int nvrtcGetCUBIN(void *program, char *cubin)
{
    memcpy(cubin, output, strlen(output) + 1);
    return SUCCESS;
}

int nvrtcGetProgramLogSize(void *program, size_t *size) { return nvrtcGetCUBINSize(program, size); }
int nvrtcGetProgramLog(void *program, char *log) { return nvrtcGetCUBIN(program, log); }
