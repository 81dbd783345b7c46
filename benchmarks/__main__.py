"""Times gpured beside its peers and the memory limit, having checked each answer.

Progress goes to standard error, and Markdown tables to standard output.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gpured as gr
from benchmarks import cases, cores, libraries, programs, shapes
from benchmarks.bench import Bench, log
from benchmarks.case import Case
from benchmarks.cliffs import cliffs
from benchmarks.contests import contests
from benchmarks.counts import counts
from benchmarks.custom import custom
from benchmarks.data import TorchSource
from benchmarks.elementwise import elementwise
from benchmarks.functions import functions
from benchmarks.indexing import indexing
from benchmarks.jobs import jobs
from benchmarks.keyed_gathers import keyed_gathers
from benchmarks.keyed_programs import keyed_programs
from benchmarks.nested import nested
from benchmarks.products import products
from benchmarks.ranks import ranks
from benchmarks.report import Report
from benchmarks.scans import scans
from benchmarks.sorting import sorting


def _main_cases(bench: Bench) -> Any:
    return (cases.host if bench.device == "cpu" else cases.axes)(bench.divisor)


def _memory_cases(bench: Bench) -> Iterator[Case]:
    yield from _main_cases(bench)
    yield from ranks(bench.divisor, bench.device == "cpu")
    yield from counts(bench.divisor, bench.device)


def _beside_peers(bench: Bench, table: str, cases: Iterator[Case]) -> None:
    bench.take_turns(table, cases, [bench.ours, *bench.peers])


TABLES: dict[str, Callable[[Bench], None]] = {
    "axes": lambda b: b.compare("axes", cases.axes(b.divisor)),
    "programs": lambda b: b.compare("programs", programs.programs(b.divisor)),
    "stores": lambda b: b.compare("stores", programs.stores(b.divisor)),
    "host": lambda b: b.compare("host", cases.host(b.divisor)),
    "reshaped": lambda b: _beside_peers(b, "reshaped", shapes.host_reshaped(b.divisor, b.seed)),
    "shapes": lambda b: _beside_peers(b, "shapes", shapes.shapes(b.divisor, b.seed)),
    "contests": lambda b: _beside_peers(b, "contests", contests(b.divisor)),
    "reads": lambda b: b.take_turns(
        "reads", cores.reads(b.divisor), cores.one_thread(), time.thread_time
    ),
    "scaling": lambda b: b.take_turns("scaling", cores.scaling(b.divisor), cores.more_threads()),
    "elementwise": lambda b: b.compare("elementwise", elementwise(b.divisor)),
    "first": lambda b: b.compare("first", cases.first_calls(b.divisor)),
    "warming": Bench.warming,
    "small": lambda b: b.compare("small", cases.small_calls(b.divisor)),
    "sizes": lambda b: b.compare("sizes", cases.sizes(b.divisor)),
    "keyed": lambda b: b.compare("keyed", cases.keyed(b.divisor)),
    "keyed-programs": lambda b: b.compare("keyed-programs", keyed_programs(b.divisor)),
    "keyed-gathers": lambda b: b.compare("keyed-gathers", keyed_gathers(b.divisor)),
    "indexing": lambda b: b.compare("indexing", indexing(b.divisor)),
    "functions": lambda b: b.compare("functions", functions(b.divisor, b.device == "cpu")),
    "sorting": lambda b: b.compare("sorting", sorting(b.divisor, b.device == "cpu")),
    "ranks": lambda b: b.compare("ranks", ranks(b.divisor, b.device == "cpu")),
    "counts": lambda b: b.compare("counts", counts(b.divisor, b.device)),
    "exact": lambda b: b.compare("exact", cases.exact(b.divisor)),
    "custom": lambda b: b.compare("custom", custom(b.divisor)),
    "scans": lambda b: b.compare("scans", scans(b.divisor, b.device == "cpu")),
    "nested": lambda b: b.compare("nested", nested(b.divisor, b.device == "cpu"), with_memory=True),
    "products": lambda b: b.compare("products", products(b.divisor)),
    "jobs": lambda b: b.compare(
        "jobs", jobs(b.divisor, isinstance(b.source, TorchSource)), with_memory=True
    ),
    "streaming": Bench.streaming,
    "cliffs": lambda b: b.compare("cliffs", cliffs(b.divisor), is_sweep=True),
    "memory": lambda b: b.memory(_memory_cases(b)),
    "import": Bench.importing,
}
ONLY_CPU_TABLES = ["host", "reshaped", "shapes", "contests", "reads", "scaling", "elementwise"]
CPU_TABLES = [
    *ONLY_CPU_TABLES,
    "small",
    "sizes",
    "scans",
    "sorting",
    "ranks",
    "counts",
    "nested",
    "memory",
    "import",
]
GPU_TABLES = [name for name in TABLES if name not in ONLY_CPU_TABLES]
PEERS = [*libraries.CPU_PEERS | libraries.GPU_PEERS]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("tables", nargs="*", help=f"any of {', '.join(TABLES)}; by default, the device's own")
    add("--device", default=gr.default_device(), help="cpu, cuda or cuda:N")
    add("-k", "--filter", default="", metavar="REGEX", help="run only the cases that match")
    add("--peers", default=",".join(PEERS), help="none, or some of %(default)s")
    add("--shrink", type=int, default=1, metavar="N", help="divide sizes by N, for a quick run")
    add("--seed", type=int, default=0, help="of the tables reshaped and shapes")
    add("--json", type=Path, metavar="FILE", help="write the results here, as they come")
    add("--load", type=Path, nargs="+", metavar="FILE", help="run nothing; report saved results")
    add("--plot", type=Path, metavar="FILE", help="draw the axes or host table")
    options = parser.parse_args()
    options.peers = [] if options.peers == "none" else options.peers.split(",")
    if unknown := {*options.tables} - {*TABLES} | {*options.peers} - {*PEERS}:
        parser.error(f"unknown table or peer: {', '.join(sorted(unknown))}")
    return options


def run(options: argparse.Namespace) -> dict[str, Any]:
    device = gr.empty(0, device=options.device).device
    with libraries.use_empty_compiler_caches():
        bench = Bench(
            device, options.peers, options.shrink, options.filter, options.json, options.seed
        )
        bench.limit()
        for name in options.tables or (CPU_TABLES if device == "cpu" else GPU_TABLES):
            start = time.monotonic()
            TABLES[name](bench)
            bench.save()
            log(f"-- {name} took {time.monotonic() - start:.1f} s")
    return bench.results


def load(paths: list[Path]) -> dict[str, Any]:
    """Where files share a case and library, the last one's row stands."""
    runs = [json.loads(path.read_text()) for path in paths]
    return {"about": runs[0]["about"], "rows": [row for each in runs for row in each["rows"]]}


def main() -> int:
    options = parse()
    report = Report(load(options.load) if options.load else run(options))
    print("\n\n".join(report.sections()))
    if options.plot:
        report.plot(options.plot)
    return any(row["library"].startswith("gpured") for row in report.failures())


if __name__ == "__main__":
    sys.exit(main())
