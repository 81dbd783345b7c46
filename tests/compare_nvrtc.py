"""Shows where releases of NVRTC compute a device function differently.

    python tests/compare_nvrtc.py FIRST/libnvrtc.so.13 SECOND/libnvrtc.so.13 ...

It compiles every function for every inexact dtype to PTX, and prints the rounding instructions and
the constants that only one of the two has. A release belongs in ALIKE_RELEASES of
gpured/_base/nvrtc.py if nothing is printed for it.
"""

import os
import re
import sys
from collections import Counter

from gpured import _core
from gpured._base.nvrtc import Compiler

SOURCE = b"""// sm_90
#include "base/element.cuh"
#include "core/functions.h"

#define ARGUMENTS_1 p[0]
#define ARGUMENTS_2 p[0], p[1]
#define KERNEL(name, arity, dtypes, D) \\
    template <class T> void name##_of_##D(T *p) \\
    { \\
        using namespace gr; \\
        if constexpr (((dtypes) & GR_ONLY(D)) != 0) \\
            *(decltype(fn::name(ARGUMENTS_##arity)) *)p = fn::name(ARGUMENTS_##arity); \\
    } \\
    extern "C" __global__ void name##_##D(gr::Value<D> *p) { name##_of_##D(p); }
#define KERNELS(name, arity, dtypes, ...) \\
    KERNEL(name, arity, dtypes, GR_F32) KERNEL(name, arity, dtypes, GR_F64) \\
    KERNEL(name, arity, dtypes, GR_C64) KERNEL(name, arity, dtypes, GR_C128)
GR_FUNCTIONS(KERNELS)
"""

FUNCTION = re.compile(r"\.(?:entry|func)\s+(?:\([^)]*\)\s*)?(\w+)\s*\([^)]*\)\s*\{(.*?)\n\}", re.S)
ROUNDING = re.compile(
    r"\b(?:add|sub|mul|fma|div|rcp|r?sqrt|ex2|lg2|sin|cos|tanh|cvt)\.\S*f(?:32|64)\S*"
)
CONSTANT = re.compile(r"\b0[fd][0-9A-F]{8,16}\b")


def arithmetic(path):
    os.environ["GPURED_NVRTC"] = path
    ptx = Compiler(_core.kernel_folder(), any_release=True).compile(SOURCE, output="PTX").decode()
    return {
        name: Counter(ROUNDING.findall(body)) + Counter(set(CONSTANT.findall(body)))
        for name, body in FUNCTION.findall(ptx)
    }


def main(first, *others):
    expected = arithmetic(first)
    differences = 0
    for path in others:
        found = arithmetic(path)
        for name in sorted(expected.keys() | found.keys()):
            ours, theirs = expected.get(name, Counter()), found.get(name, Counter())
            if ours != theirs:
                differences += 1
                print(f"{path}: {name}: {dict(ours - theirs)} became {dict(theirs - ours)}")
    print(f"{len(expected)} functions, {differences} differences")
    return differences > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
