/* Failures travel as values: the core fills a gr_error and returns -1, and only the binding
 * raises, once it holds the GIL again. */
#ifndef GR_ERROR_H
#define GR_ERROR_H

typedef enum {
    GR_VALUE_ERROR,
    GR_TYPE_ERROR,
    GR_MEMORY_ERROR,
    GR_DEVICE_ERROR,
    GR_INTERRUPTED, /* A signal handler raised; its exception is already set. */
} gr_error_kind;

typedef struct {
    gr_error_kind kind;
    char message[400];
} gr_error;

/* Always returns -1, so that a caller can write `return gr_fail(...)`. */
int gr_fail(gr_error *err, gr_error_kind kind, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
