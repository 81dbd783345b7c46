"""Counts the float64 instructions that kernels spend on 16 float32 elements, in sm_86 code.

    python -m benchmarks.float64 [REGEX]

It needs nvcc and nvdisasm, and no GPU. A count is that of the dearest way round the loop that takes
the elements, leaving out what cuda/fold/floats.cuh runs `rarely`. Conversions are included.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from builder import ROOT, kernels

FLOAT64 = re.compile(r"D(ADD|MUL|FMA|SETP|MNMX)|\w+(\.\w+)*\.(F64|\w+64H)\b")
RARE = {"rarely"}

# An RTX 3090: 82 SMs that each run two float64 instructions a clock, at 1.7 GHz.
FLOAT64_PER_SECOND = 82 * 2 * 1.7e9
BYTES_PER_SECOND = 936e9


@dataclass(frozen=True)
class Module:
    """A file of cuda/kernels/, with the table of variants in a header cut down to the one row."""

    stem: str
    header: str = "launch"
    tables: tuple[str, ...] = ()
    probe: str = ""  # A further kernel, in the place of one that is compiled at run time.

    def source(self, row: str) -> str:
        lines = ["#define GR_PART 0", f'#include "gpu/abi/{self.header}.h"']
        for table in self.tables:
            rows = f"X({row})" if table == self.tables[0] else ""
            lines += [f"#undef {table}", f"#define {table}(X, ...) {rows}"]
        return "\n".join([*lines, f'#include "kernels/{self.stem}.cu"', self.probe])


AXES = Module("named", "named", ("GR_NAMED_0",))
SEGMENTS = Module("named_segments", "keyed_launch", ("GR_NAMED_SEGMENTS", "GR_NAMED_BATCHES"))
GROUPS = Module("named_groups", "keyed_launch", ("GR_NAMED_FEW_GROUPS", "GR_NAMED_GROUPS"))
SCANS = Module("named_scans", "scan", ("GR_NAMED_SCANS_0",))
WEIGHTED = Module(
    "histogram",
    probe="""
GR_DEVICE uint64_t widen(uint32_t bits) { return gr::word_of(gr::bit_cast<float>(bits)); }
struct OwnWeights : gr::Unmapped<uint32_t> {
    template <class Source, class Sink> static GR_DEVICE void run(
        const gr::Params &params, const gr_code &code, const Source &source, Sink sink) {
        Unmapped::run(params, code, source, [&](auto target, const auto &tile, uint32_t mask) {
            gr::TypedTile<uint64_t, N> weights;
            for (int i = 0; i < N; i++) weights.x[i] = widen(tile.x[i]);
            sink(target, tile, mask);
            sink(gr::Target{1, GR_F64}, weights, mask);
        });
    }
};
extern "C" __global__ void weighted(
    const __grid_constant__ gr::KeyedParameter<gr_counting, gr_medium_parameter> p) {
    using Known = gr::KnownCounting<GR_SUMS, false, GR_BY_SPACING>;
    gr::Histogram<OwnWeights, Known, GR_MANY_ROWS>(p.own, gr::Params(p.common)).run();
}
""",
)
JOINS = {"join_lanes": 32 / 5}  # A long segment takes five rounds for each 32 rows of a lane.


@dataclass(frozen=True)
class Case:
    name: str
    module: Module
    row: str
    kernel: str  # How its name starts.
    # For each loop that every element goes through: a function that holds its work, and how many
    # elements it takes at a time.
    loops: dict[str, float]
    element_bytes: int = 4  # Read and written.
    is_outermost: bool = False  # Otherwise those are the innermost loops.


def cases() -> Iterator[Case]:
    ops = {"sum": "sum", "var": "moments", "norm": "norm", "prod": "prod", "logsumexp": "log_sum"}
    for op, reducer in ops.items():
        yield Case(op, AXES, f"0, F32, none, {reducer}, 0, LINES", "lines", {"fold_tile": 16})
    for op in ("sum", "prod"):
        row = f"0, F32, none, {ops[op]}, 0, COLUMNS"
        yield Case(f"{op}, down columns", AXES, row, "columns", {"fold_tile": 16})
    for op, reducer in ops.items():
        row = f"0, F32, none, {reducer}, 0, SHORT"
        yield Case(f"{op}, short rows", AXES, row, "short", {"fold_tile": 8})
    for op, loop in {
        "sum": {"add_in_floats": 32},
        "var": {"add_spread": 16, "about_first_pivot": 32},
    }.items():
        row = f"F32, {ops[op]}, 0"
        yield Case(f"{op}, by segment", SEGMENTS, row, "segments", JOINS | loop)
        yield Case(f"{op}, few groups", GROUPS, row, "few_groups", {"deposit": 16}, 8, True)
    yield Case("cumsum", SCANS, "0, add, F32, F32", "scan", {"add_up": 7, "write_up_to": 7}, 8)
    for name, ufunc in {"cumprod": "multiply", "logaddexp.accumulate": "logaddexp"}.items():
        turns = {"find_total": 3.0, "write_prefixes": 3.0}
        yield Case(name, SCANS, f"0, {ufunc}, F32, F32", "scan", turns, 8)
    yield Case("histogram", Module("histogram"), "", "histogram_4", {"run": 16})
    # Scattered values are not combined in registers first, and so take only these two functions.
    for name, functions in {"scattered": ("widen", "add"), "at worst": ("add_tile",)}.items():
        loops = dict.fromkeys(functions, 16.0)
        yield Case(f"weighted histogram, {name}", WEIGHTED, "", "weighted", loops, 8, True)


@dataclass(frozen=True)
class Instruction:
    labels: frozenset[str]
    is_predicated: bool
    text: str
    functions: frozenset[str]  # The one that it comes from, and all into which that was inlined.

    @property
    def target(self) -> str | None:
        found = re.match(r"BRA\b.*`\((\S+)\)", self.text)
        return found and found[1]

    @property
    def goes_on(self) -> bool:
        return self.is_predicated or not re.match(r"BRA\S* `|EXIT|RET", self.text)


@cache
def function_at(path: str, line: int) -> str:
    above = "".join(Path(path).read_text().splitlines(keepends=True)[:line])
    return ["", *re.findall(r"(?:GR_DEVICE|GR_INLINE) [^(]*?(\w+)\(", above)][-1]


def parse(listing: str) -> Iterator[Instruction]:
    labels: set[str] = set()
    functions: frozenset[str] = frozenset()
    for note, line in re.findall(r"((?:\s*//## .*\n)*)(.*)\n", listing):
        if note:
            places = re.findall(r'"([^"]+)", line (\d+)', note)
            functions = frozenset(function_at(path, int(number)) for path, number in places)
        if found := re.match(r"\s+/\*\w+\*/\s+(@\S+ )?(.*);", line):
            yield Instruction(frozenset(labels), bool(found[1]), found[2], functions)
            labels = set()
        elif line.endswith(":"):
            labels.add(line[:-1])


def disassemble(case: Case) -> list[Instruction]:
    with tempfile.TemporaryDirectory() as folder:
        source, cubin = Path(folder, "probe.cu"), Path(folder, "probe.cubin")
        source.write_text(case.module.source(case.row))
        options = [*kernels.OPTIONS, *kernels.HOST_OPTIONS, f"-I{ROOT}/csrc", f"-I{ROOT}/cuda"]
        options += ["-arch=sm_86", "-lineinfo"]
        nvcc, nvdisasm = (kernels.find_tool(name) or name for name in ("nvcc", "nvdisasm"))
        plain = os.environ | {"NVCC_APPEND_FLAGS": ""}  # CI turns optimisation off with that.
        subprocess.run([nvcc, *options, "-cubin", source, "-o", cubin], check=True, env=plain)
        listing = subprocess.check_output([nvdisasm, "-c", "-gi", cubin], text=True)
        (text,) = (part for part in listing.split("\n.text.") if part.startswith(case.kernel))
        return list(parse(text))


def dearest_way(loop: Sequence[Instruction], function: str) -> int:
    """The most float64 instructions of `function` on any way from start to end."""
    ahead: dict[str, float] = {}
    count: float = 0
    for instruction in loop:
        count = max([count, *(ahead[label] for label in instruction.labels & ahead.keys())])
        if FLOAT64.match(instruction.text):
            is_rare = instruction.functions & RARE and not instruction.is_predicated
            count = float("-inf") if is_rare else count + (function in instruction.functions)
        if instruction is loop[-1]:
            break
        if target := instruction.target:
            ahead[target] = max(count, ahead.get(target, count))
        if not instruction.goes_on:
            count = float("-inf")
    return int(max(count, 0))


def per_round(code: Sequence[Instruction], function: str, is_outermost: bool) -> int:
    """The dearest of the loops that have any such instructions."""
    starts = {label: i for i, instruction in enumerate(code) for label in instruction.labels}
    loops = [
        (starts[x.target], i) for i, x in enumerate(code) if x.target and starts[x.target] <= i
    ]
    counts = {(start, end): dearest_way(code[start : end + 1], function) for start, end in loops}
    busy = [loop for loop in loops if counts[loop]]
    inner = [a for a in busy if not any(a != b and a[0] <= b[0] and b[1] <= a[1] for b in busy)]
    return max((counts[loop] for loop in (busy if is_outermost else inner)), default=0)


def count(case: Case) -> float:
    code = disassemble(case)
    known = frozenset().union(*(instruction.functions for instruction in code))
    if missing := case.loops.keys() - known:
        raise LookupError(f"{case.kernel} has no code from {', '.join(missing)}")
    rounds = {name: per_round(code, name, case.is_outermost) for name in case.loops}
    return sum(16 * rounds[name] / elements for name, elements in case.loops.items())


def main(pattern: str = "") -> None:
    print("| Case | Instructions | They allow an RTX 3090, of its bandwidth |\n| --- | --- | --- |")
    for case in cases():
        if re.search(pattern, case.name):
            instructions = count(case)
            allowed = 16 * case.element_bytes * FLOAT64_PER_SECOND / BYTES_PER_SECOND
            share = allowed / max(instructions, allowed)
            print(f"| `{case.name}` | {instructions:.3g} | {share:.0%} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
