"""Compiles one CUDA source for the emulator: translate.py SOURCE OUTPUT DEPFILE [FLAG...]

The few constructs that no macro can turn into C++ are rewritten after preprocessing, when the
kernels that macros define have their names.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

KERNEL = re.compile(
    r'extern\s+"C"\s+__global__(?P<attributes>[^;{}]*?)\b(?P<name>\w+)\s*'
    r"\(\s*const\s+__grid_constant__\s(?P<type>[^()]*?)\b(?P<parameter>\w+)\s*\)"
)
DYNAMIC_SHARED = re.compile(r"extern\s+__shared__\s[^;]*?(\w+)\s+gr_shared\s*\[\s*\]\s*;")

EXPORT = 'extern "C" __attribute__((visibility("default")))'
FLAGS = (
    "-std=c++17 -O1 -g1 -fPIC -fvisibility=hidden -ffp-contract=off -fno-strict-aliasing "
    "-fno-exceptions -fno-math-errno -fwrapv -Wno-attributes "
    "-fsanitize=alignment -fsanitize-undefined-trap-on-error"
)


def rewrite_kernel(match):
    """Takes the parameter by reference, and exports the launch bound as NAME_max_threads."""
    bounds = re.search(r"__launch_bounds__\s*\((.*)\)", match["attributes"], re.DOTALL)
    name = match["name"]
    text = (
        f"constexpr long {name}_bounds[] = {{{bounds[1] if bounds else 1024}}}; "
        f"{EXPORT} const int {name}_max_threads = {name}_bounds[0]; "
        f"{EXPORT} void {name}(const {match['type']} &{match['parameter']})"
    )
    return text + "\n" * (match[0].count("\n") - text.count("\n"))


def rewrite(text):
    names = "".join(f'"{match["name"]}", ' for match in KERNEL.finditer(text))
    text = KERNEL.sub(rewrite_kernel, text)
    text += f"{EXPORT} const char *const emu_kernel_names[] = {{{names}nullptr}};\n"
    if declaration := DYNAMIC_SHARED.search(text):
        text = DYNAMIC_SHARED.sub("", text)
        text = re.sub(r"\bgr_shared\b", f"(({declaration[1]} *)emu_shared)", text)
    return re.sub(r"\b__shared__\b", "thread_local", text)


def main(source, output, depfile, *flags):
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    intrinsics = os.path.relpath(Path(__file__).with_name("intrinsics.hpp"))
    text = subprocess.check_output(
        [
            *(*compiler, "-std=c++17", "-Icsrc", "-Icuda", "-include", intrinsics, *flags),
            *("-E", "-MMD", "-MF", depfile, "-x", "c++", source),
        ],
        text=True,
    )
    Path(depfile).write_text(f"{Path(depfile).read_text().rstrip()} {shlex.quote(__file__)}\n")

    # Compiled apart from linking, and by relative paths, so that a compiler cache can serve it.
    translated, compiled = (os.path.relpath(Path(output).with_suffix(s)) for s in (".ii", ".o"))
    Path(translated).write_text(rewrite(text))
    anywhere = f"-fdebug-prefix-map={os.getcwd()}=."
    subprocess.check_call([*compiler, *FLAGS.split(), anywhere, "-c", translated, "-o", compiled])
    subprocess.check_call([*compiler, "-shared", compiled, "-o", output])


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except subprocess.CalledProcessError as error:  # The compiler has said why.
        sys.exit(error.returncode)
