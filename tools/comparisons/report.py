"""Results, and how they are shown."""

import os
import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

from tools.comparisons.model import Case, Round
from tools.comparisons.rounds import estimate


@dataclass(frozen=True)
class Result:
    name: str
    unit: str
    weir: float
    peer: float
    ratio: float  # Above 1 when Weir is better.
    interval: tuple[float, float]
    target: float | None
    meets_target: bool | None
    figures: dict[str, float]
    weir_runs: list[float]
    peer_runs: list[float]
    figure_runs: dict[str, list[float]]


@dataclass(frozen=True)
class Report:
    name: str
    summary: str
    peer: str
    # These four are the first case's.
    ratio: float
    interval: tuple[float, float]
    target: float | None
    rounds: int
    meets_target: bool | None  # Whether every case that has a target meets it.
    hardware: str
    note: str
    cases: list[Result]
    average: str = "geometric mean"


def summarise(case: Case, rounds: Sequence[Round]) -> Result:
    weir_runs = [one.weir for one in rounds]
    peer_runs = [one.peer for one in rounds]
    figure_runs = {name: [one.figures[name] for one in rounds] for name in rounds[0].figures}
    found = estimate(case, rounds)
    return Result(
        name=case.name,
        unit=case.unit,
        weir=geometric_mean(weir_runs),
        peer=geometric_mean(peer_runs),
        ratio=found.ratio,
        interval=(found.low, found.high),
        target=case.target,
        meets_target=None if case.target is None else found.low >= case.target,
        figures={name: median(runs) for name, runs in figure_runs.items()},
        weir_runs=weir_runs,
        peer_runs=peer_runs,
        figure_runs=figure_runs,
    )


def describe_hardware() -> str:
    processors = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)", processors, re.MULTILINE)
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    facts = [
        model[1] if model else platform.machine(),
        f"{len(os.sched_getaffinity(0))} CPUs",
        f"{memory / 2**30:.0f} GiB",
        f"Linux {platform.release()}",
    ]
    if " hypervisor" in processors:
        facts.append("a virtual machine")
    return ", ".join(facts)


def _number(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def _row(name: str, case: Result) -> list[str]:
    """A row of the tables in docs/performance.md, where a ratio short of its target is bold."""
    ratio = f"**{case.ratio:.2f}**" if case.meets_target is False else f"{case.ratio:.2f}"
    low, high = case.interval
    sides = [f"{_number(case.weir)} {case.unit}", _number(case.peer)]
    return [name, case.name, *sides, ratio, f"{low:.2f} to {high:.2f}", str(case.target or "")]


def _details(case: Result) -> str:
    figures = (
        f"; {name}: {_number(case.figures[name])} ({_number(min(runs))} to {_number(max(runs))})"
        for name, runs in case.figure_runs.items()
    )
    return f"- {case.name}: {len(case.weir_runs)} rounds{''.join(figures)}"


def _verdict(case: Result) -> str:
    verdict = "meets" if case.meets_target else "is short of"
    return f"{case.name}: at least {case.interval[0]:.3f}, which {verdict} {case.target}."


def as_text(report: Report) -> str:
    """Markdown, padded to suit a terminal too."""
    rows = [["Name", "Work", "Weir", report.peer, "Ratio", "Interval", "Target"]]
    for case in report.cases:
        rows.append(_row(f"`{report.name}`" if len(rows) == 1 else "", case))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = [
        f"{report.name}: {report.summary}",
        "",
        *(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows),
        "",
        *map(_details, report.cases),
        "",
        f"Geometric means of paired rounds, with 95% intervals, on {report.hardware}.",
        *([report.note] if report.note else []),
        *(_verdict(case) for case in report.cases if case.target is not None),
    ]
    return "\n".join(lines)
