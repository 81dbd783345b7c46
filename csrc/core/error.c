#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>

int gr_fail(gr_error *err, gr_error_kind kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    err->kind = kind;
    (void)vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    return -1;
}
