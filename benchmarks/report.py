"""Markdown tables and a plot, from the rows of a run."""

import math
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

Row = dict[str, Any]
Cases = dict[str, dict[str, Row]]  # By case, then by library.

COMPILED = "gpured, compiled"  # Plain "gpured" uses only the kernels that it was built with.
WORST_SHOWN = 25
CLIFF_PERCENT = 60


def markdown(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    ruled = [header, ["---"] * len(header), *lines]
    return "\n".join("| " + " | ".join(cells) + " |" for cells in ruled)


def figure(x: float) -> str:
    return f"{x:.0f}" if x >= 100 else f"{x:.3g}"


def rate(row: Row) -> float:
    return float(row["bytes"] / row["seconds"])


class Report:
    def __init__(self, results: Row) -> None:
        self.about = results["about"]
        self.tables: dict[str, Cases] = {}
        for row in results["rows"]:
            cases = self.tables.setdefault(row["table"], {})
            cases.setdefault(row["case"], {})[row["library"]] = row
        # Whatever read a large array fastest sets the limit, even if that was gpured.
        reads = [row for table in ("limit", "axes", "host") for row in self.timed(table)]
        rates = [rate(row) for row in reads if row["case"].startswith(("read", "sum", "max"))]
        self.limit = max(rates, default=float("nan"))

    def timed(self, table: str, library: str | None = None) -> list[Row]:
        rows = (row for case in self.tables.get(table, {}).values() for row in case.values())
        return [r for r in rows if "error" not in r and library in (None, r["library"])]

    def libraries(self, table: str) -> list[str]:
        names = dict.fromkeys(name for case in self.tables[table].values() for name in case)
        return sorted(names, key=lambda name: not name.startswith("gpured"))

    def percent(self, row: Row) -> float:
        return 100 * rate(row) / self.limit

    def share(self, row: Row) -> str:
        percent = self.percent(row)
        return f"{percent:.0f}" if percent >= 1 else f"{percent:.1f}"

    def grid(self, table: str, cell: Callable[[Row], str], *summaries: Sequence[str]) -> str:
        names = self.libraries(table)

        def show(row: Row | None) -> str:
            return "" if row is None else "failed" if "error" in row else cell(row)

        cases = self.tables[table].items()
        lines = [[f"`{case}`", *(show(rows.get(name)) for name in names)] for case, rows in cases]
        return markdown(["Case", *names], [*lines, *summaries])

    def summary(self, table: str, label: str, of: Callable[[list[Row]], str]) -> list[str]:
        """Says where a library failed some cases, since its figure is then over fewer."""
        cells = [label]
        for name in self.libraries(table):
            rows, total = self.timed(table, name), len(self.tables[table])
            cells.append(
                of(rows) + f" ({len(rows)} of {total})" * (len(rows) < total) if rows else ""
            )
        return cells

    def axes(self, table: str) -> str:
        def mean(rows: list[Row]) -> str:
            return f"**{statistics.geometric_mean(map(self.percent, rows)):.1f}**"

        def first(rows: list[Row]) -> str:
            if rows[0]["library"] == COMPILED:  # No call waits for it.
                return ""
            times = [row["first_s"] * 1e3 for row in rows]
            return f"{figure(statistics.median(times))}, {figure(max(times))}"

        return "Percent of the limit.\n\n" + self.grid(
            table,
            self.share,
            self.summary(table, "**Geometric mean**", mean),
            self.summary(table, "First call, median and worst, ms", first),
        )

    def speedups(self, table: str) -> list[str]:
        def speedup(rows: list[Row]) -> str:
            numpy = {row["case"]: row["seconds"] for row in self.timed(table, "numpy")}
            ratios = [numpy[row["case"]] / row["seconds"] for row in rows if row["case"] in numpy]
            return f"**{statistics.geometric_mean(ratios):.2f}**" if ratios else ""

        label = "**Times as fast as NumPy, geometric mean**"
        return [label, *(speedup(self.timed(table, name)) for name in self.libraries(table))]

    def host(self, table: str) -> str:
        grid = self.grid(table, lambda row: figure(row["seconds"] * 1e3), self.speedups(table))
        return f"Milliseconds.\n\n{grid}"

    def shapes(self, table: str) -> str:
        """Too many cases to list, so it sums them up by op."""
        ratios = {
            case: rows["numpy"]["seconds"] / rows["gpured"]["seconds"]
            for case, rows in self.tables[table].items()
            if all("seconds" in rows.get(name, ()) for name in ("gpured", "numpy"))
        }
        by_op: dict[str, list[float]] = {}
        for case, ratio in ratios.items():
            by_op.setdefault(f"`{case.split()[0]}`", []).append(ratio)
        by_op |= {"**All**": [*ratios.values()]} if ratios else {}
        lines = [
            [op, str(len(each)), *(figure(f(each)) for f in (statistics.geometric_mean, min, max))]
            for op, each in by_op.items()
        ]
        header = ["Op", "Cases", "Geometric mean", "Worst", "Best"]
        return f"Times as fast as NumPy.\n\n{markdown(header, lines)}"

    def reads(self, table: str) -> str:
        """A line for each array and axis, and a column for each op."""
        lines: dict[str, dict[str, str]] = {}
        floors: dict[str, list[float]] = {}
        for case, rows in self.tables[table].items():
            op, _, array = case.partition(" of ")
            ours, *reads, written = (row.get("seconds", math.nan) for row in rows.values())
            lines.setdefault(array, {})[op] = f"{ours / min(reads):.2f}"
            floors.setdefault(array, []).append(written / min(reads))
        ops = list(dict.fromkeys(op for line in lines.values() for op in line))
        for array, ratios in floors.items():
            lines[array]["Read and write"] = f"{statistics.median(ratios):.2f}"
        ops.append("Read and write")
        cells = [[f"`{name}`", *(line.get(op, "") for op in ops)] for name, line in lines.items()]
        return f"Times the faster plain read.\n\n{markdown(['Array', *ops], cells)}"

    def scaling(self, table: str) -> str:
        def cell(row: Row) -> str:
            alone = next(iter(self.tables[table][row["case"]].values())).get("seconds", math.nan)
            return f"{figure(row['seconds'] * 1e3)} ({alone / row['seconds']:.1f}x)"

        return f"Milliseconds, and times as fast as one thread.\n\n{self.grid(table, cell)}"

    def elementwise(self, table: str) -> str:
        grid = self.grid(table, lambda row: figure(row["seconds"] * 1e6), self.speedups(table))
        return f"Microseconds.\n\n{grid}"

    def times_and_shares(self, table: str) -> str:
        grid = self.grid(table, lambda row: f"{figure(row['seconds'] * 1e3)} ({self.share(row)}%)")
        return f"Milliseconds, and share of the limit.\n\n{grid}"

    def jobs(self, table: str) -> str:
        times = self.grid(table, lambda row: figure(row["seconds"] * 1e3), *self.ratios(table))
        first = self.grid(table, lambda row: figure(row["first_s"] * 1e3))
        peaks = self.grid(table, lambda row: figure(row["extra_bytes"] / 2**20))
        return (
            f"Milliseconds.\n\n{times}\n\nThe first run, in milliseconds.\n\n{first}\n\n"
            f"Peak memory beyond inputs and outputs, in MiB.\n\n{peaks}"
        )

    def nested(self, table: str) -> str:
        summaries = [self.speedups(table)] if self.timed(table, "numpy") else []
        times = self.grid(table, lambda row: figure(row["seconds"] * 1e3), *summaries)
        most = max([row["extra_bytes"] for row in self.timed(table, "gpured")], default=0)
        return (
            f"Milliseconds.\n\n{times}\n\n"
            f"gpured's peak memory beyond inputs and outputs is {figure(most / 2**20)} MiB."
        )

    def ratios(self, table: str) -> Iterator[list[str]]:
        """Of each library's times to the better of torch's two."""
        best: dict[str, float] = {}
        for row in self.timed(table, "torch") + self.timed(table, "torch.compile"):
            best[row["case"]] = min(row["seconds"], best.get(row["case"], math.inf))

        def ratios_of(name: str) -> list[float]:
            # A job with nothing to compile takes what it did before.
            rows = self.timed(table, "gpured") * (name == COMPILED) + self.timed(table, name)
            times = {row["case"]: row["seconds"] for row in rows}
            return [times[case] / best[case] for case in times if case in best]

        each = list(map(ratios_of, self.libraries(table)))
        for label, of in (("geometric mean", statistics.geometric_mean), ("worst", max)):
            cells = [f"**{figure(of(ratios))}**" if ratios else "" for ratios in each]
            if best:
                yield [f"**Times torch's better time: {label}**", *cells]

    def microseconds(self, table: str) -> str:
        return "Microseconds.\n\n" + self.grid(table, lambda row: figure(row["seconds"] * 1e6))

    def first(self, table: str) -> str:
        return "Milliseconds.\n\n" + self.grid(table, lambda row: figure(row["first_s"] * 1e3))

    def warming(self, table: str) -> str:
        lines = [
            [
                row["case"],
                str(row["calls"]),
                *(figure(row[key] * 1e3) for key in ("seconds", "longest_s")),
            ]
            for row in self.timed(table)
        ]
        header = ["A loss of 8 steps", "First compiled call", "Done after, ms", "Slowest call, ms"]
        return markdown(header, lines)

    def streaming(self, table: str) -> str:
        return "GB/s.\n\n" + self.grid(table, lambda row: figure(rate(row) / 1e9))

    def importing(self, table: str) -> str:
        return "Milliseconds.\n\n" + self.grid(table, lambda row: figure(row["seconds"] * 1e3))

    def memory(self, table: str) -> str:
        rows = sorted(self.timed(table), key=lambda row: -row["extra_bytes"])
        lines = [
            [
                f"`{row['case']}`",
                *(figure(row[key] / 2**20) for key in ("input_bytes", "extra_bytes")),
            ]
            for row in rows[:3]
        ]
        header = ["Case", "Input, MiB", "Beyond inputs and outputs, MiB"]
        return f"The hungriest of {len(rows)} cases.\n\n{markdown(header, lines)}"

    def cliffs(self, table: str) -> str:
        rows = sorted(self.timed(table), key=rate)
        if not rows:
            return "Every case failed."
        under = sum(self.percent(row) < CLIFF_PERCENT for row in rows)
        lines = [[f"`{row['case']}`", self.share(row)] for row in rows[:WORST_SHOWN]]
        return (
            f"Of {len(rows)} cases the median is at {self.share(rows[len(rows) // 2])}% of the "
            f"limit, and {under} are under {CLIFF_PERCENT}%. The worst:\n\n"
        ) + markdown(["Case", "%"], lines)

    def failures(self) -> list[Row]:
        cases = (case for table in self.tables.values() for case in table.values())
        return [row for case in cases for row in case.values() if "error" in row]

    def sections(self) -> Iterator[str]:
        about = self.about
        versions = ", ".join(f"{name} {v}" for name, v in about["versions"].items() if v)
        yield f"`{about['command']}` on {about['device']}; {about['cpu']}; {versions}."
        yield "\n".join(f"    {line}" for line in about["info"].splitlines())
        yield f"The limit, the best streaming read of this run, is {self.limit / 1e9:.0f} GB/s."
        for table, (title, render) in LAYOUTS.items():
            if table in self.tables:
                yield f"### {title}\n\n{render(self, table)}"
        if failures := self.failures():
            lines = [
                f"- {r['library']}, `{r['case']}`: {r['error']}" for r in failures[:WORST_SHOWN]
            ]
            yield "\n".join([f"### {len(failures)} failures\n", *lines])

    def plot(self, path: Path) -> None:
        from matplotlib.figure import Figure

        table = "axes" if "axes" in self.tables else "host"
        cases = list(self.tables[table])
        canvas = Figure(figsize=(9, 1.2 + 0.24 * len(cases)), layout="constrained")
        axes = canvas.subplots()
        for name, marker in zip(self.libraries(table), "osD^v<", strict=False):
            rows = self.timed(table, name)
            heights = [cases.index(row["case"]) for row in rows]
            style = {"color": "black", "zorder": 3} if name == "gpured" else {"alpha": 0.7, "s": 20}
            axes.scatter([*map(self.percent, rows)], heights, marker=marker, label=name, **style)
        axes.set_yticks(range(len(cases)), cases, fontsize=8)
        axes.set(xlim=(-2, 103), ylim=(len(cases), -1))
        axes.set_xlabel(f"Percent of the memory limit, {self.limit / 1e9:.0f} GB/s")
        axes.grid(alpha=0.25)
        canvas.legend(loc="outside upper center", ncols=6, frameon=False)
        canvas.savefig(path, dpi=110)


LAYOUTS: dict[str, tuple[str, Callable[[Report, str], str]]] = {
    "axes": ("Along axes", Report.axes),
    "programs": ("Programs with no named kernel", Report.axes),
    "stores": ("Stored maps", Report.axes),
    "host": ("Host arrays", Report.host),
    "reshaped": ("Host arrays in other shapes", Report.host),
    "shapes": ("Random shapes, axes and layouts", Report.shapes),
    "contests": ("Where a peer is close", Report.microseconds),
    "reads": ("One thread", Report.reads),
    "scaling": ("More threads", Report.scaling),
    "elementwise": ("Elementwise", Report.elementwise),
    "first": ("First calls", Report.first),
    "warming": ("Until a program runs compiled", Report.warming),
    "small": ("Small calls", Report.microseconds),
    "sizes": ("Sizes", Report.microseconds),
    "keyed": ("Keyed reductions", Report.times_and_shares),
    "keyed-programs": ("Keyed variances and maps", Report.times_and_shares),
    "keyed-gathers": ("Keyed medians, exact sums and unordered keys", Report.times_and_shares),
    "counts": ("Histograms and searches", Report.times_and_shares),
    "indexing": ("Indexing", Report.times_and_shares),
    "functions": ("NumPy's other functions", Report.times_and_shares),
    "exact": ("Exact sums", Report.times_and_shares),
    "scans": ("Scans", Report.times_and_shares),
    "ranks": ("Medians, quantiles and top-k", Report.times_and_shares),
    "sorting": ("Sorting and distinct values", Report.times_and_shares),
    "custom": ("Custom ops", Report.times_and_shares),
    "nested": ("Nested reductions", Report.nested),
    "products": ("Products", Report.times_and_shares),
    "jobs": ("Whole jobs", Report.jobs),
    "streaming": ("Streaming", Report.streaming),
    "cliffs": ("Cliffs", Report.cliffs),
    "memory": ("Memory", Report.memory),
    "import": ("Import", Report.importing),
}
