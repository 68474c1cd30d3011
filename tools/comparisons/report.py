"""Medians, and how they are shown."""

import os
import platform
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tools.comparisons.model import Case, ComparisonError, Round


@dataclass(frozen=True)
class Result:
    name: str
    unit: str
    weir: float
    peer: float
    ratio: float  # Above 1 when Weir is better.
    figures: dict[str, float]
    weir_runs: list[float]
    peer_runs: list[float]


@dataclass(frozen=True)
class Report:
    name: str
    summary: str
    peer: str
    ratio: float
    target: float | None
    meets_target: bool | None
    rounds: int
    average: str  # "median" or "mean".
    hardware: str
    note: str
    cases: list[Result]


def summarise(
    case: Case, rounds: Sequence[Round], average: Callable[[list[float]], float]
) -> Result:
    weir_runs = [one.weir for one in rounds]
    peer_runs = [one.peer for one in rounds]
    if not all(value > 0 for value in weir_runs + peer_runs):
        raise ComparisonError(f"{case.name}: a run measured nothing: {weir_runs}, {peer_runs}")
    weir, peer = average(weir_runs), average(peer_runs)
    ratio = weir / peer if case.more_is_better else peer / weir
    figures = {name: average([one.figures[name] for one in rounds]) for name in rounds[0].figures}
    return Result(case.name, case.unit, weir, peer, ratio, figures, weir_runs, peer_runs)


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


def _with_range(value: float, runs: Sequence[float]) -> str:
    return f"{_number(value)} ({_number(min(runs))}-{_number(max(runs))})"


def as_text(report: Report) -> str:
    rows = [["", "unit", "Weir", report.peer, "ratio", ""]]
    for case in report.cases:
        weir, peer = _with_range(case.weir, case.weir_runs), _with_range(case.peer, case.peer_runs)
        figures = "; ".join(f"{name}: {_number(value)}" for name, value in case.figures.items())
        rows.append([case.name, case.unit, weir, peer, f"{case.ratio:.2f}", figures])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    verdict = "meets" if report.meets_target else "is short of"
    lines = [
        f"{report.name}: {report.summary}",
        "",
        *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows),
        "",
        f"{report.average.title()}s of {report.rounds} runs, with their range, "
        f"on {report.hardware}.",
        *([report.note] if report.note else []),
    ]
    if report.target is not None:
        lines.append(f"Ratio {report.ratio:.2f}, which {verdict} the target of {report.target}.")
    return "\n".join(lines)
