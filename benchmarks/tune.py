"""Times a table's cases under other values of the numbers in csrc/gpu/tuning.h.

    python -m benchmarks.tune axes column_ranks=1 column_ranks=8 named=0,thread_tiles=8

Prints each case's share of the memory limit, in percent, first with the defaults.
"""

import argparse
from functools import partial

import gpured as gr
from benchmarks import cases, programs
from benchmarks.bench import Bench, nbytes
from benchmarks.case import Case
from benchmarks.cliffs import cliffs
from benchmarks.counts import counts
from benchmarks.custom import custom
from benchmarks.data import views
from benchmarks.keyed_programs import keyed_programs
from benchmarks.ranks import ranks
from benchmarks.scans import scans
from benchmarks.sorting import sorting
from benchmarks.timing import median_seconds
from gpured._check.gpu_paths import tuned
from gpured._check.tiers import compile_together

TABLES = {name: getattr(cases, name) for name in ("axes", "sizes", "keyed", "exact")}
TABLES |= {
    "cliffs": cliffs,
    "counts": partial(counts, device="cuda"),
    "custom": custom,
    "keyed-programs": keyed_programs,
    "programs": programs.programs,
    "ranks": ranks,
    "scans": scans,
    "sorting": sorting,
    "stores": programs.stores,
}


def parse_settings(text: str) -> dict[str, int]:
    pairs = (pair.partition("=") for pair in text.split(","))
    return {name: int(value) for name, _, value in pairs}


def call_tuned(bench: Bench, case: Case, settings: dict[str, int]) -> None:
    with tuned(**settings):
        bench.call_of(case)()


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.tune", description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--compiled", action="store_true", help="time the compiled tier")
    parser.add_argument("settings", nargs="*", type=parse_settings, metavar="NAME=N[,NAME=N]")
    parser.add_argument("-k", "--filter", default="", metavar="REGEX")
    options = parser.parse_intermixed_args()

    bench = Bench(gr.empty(0, device="cuda").device, [], 1, options.filter, None)
    bench.limit()
    (limit,) = (row["bytes"] / row["seconds"] for row in bench.results["rows"])
    columns = [{}, *options.settings]
    for number, settings in enumerate(columns):
        print(f"{number}: {settings}")
    print(" " * 42 + "".join(f"{number:6}" for number in range(len(columns))))
    chosen = list(bench.chosen(TABLES[options.table](1)))
    if options.compiled:
        compile_together(partial(call_tuned, bench, c, each) for c in chosen for each in columns)
    for case in chosen:
        arrays = bench.source.make(case.operands)
        call = bench.ours.bind(case.ours, case, arrays)
        moved = nbytes(tuple(views(case, arrays))) + nbytes(call())
        print(f"{case.name:42}", end="")
        for settings in columns:
            with tuned(**settings), gr.compiling("wait" if options.compiled else "off"):
                seconds = median_seconds(call, bench.ours.wait, bench.batch_s / 2)
            print(f"{100 * moved / seconds / limit:6.1f}", end="")
        print(flush=True)


if __name__ == "__main__":
    main()
