"""Draws what `tools/compare NAME --json` prints for sizes, hosts or rates, a panel each, as SVG.

Usage: python3 -m tools.scripts.plot_speed SIZES.json HOSTS.json >docs/speed.svg
       python3 -m tools.scripts.plot_speed RATES.json >docs/rates.svg
It needs Matplotlib.
"""

import json
import sys
from pathlib import Path
from typing import Any

from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tools.comparisons.hosts import THROUGH_A_SERVER

Cases = list[dict[str, Any]]


def draw_ratios(axes: Axes, cases: dict[Any, dict[str, Any]], style: str, label: str) -> None:
    """`cases` are by their place on the x axis."""
    below = [case["ratio"] - case["interval"][0] for case in cases.values()]
    above = [case["interval"][1] - case["ratio"] for case in cases.values()]
    ratios = [case["ratio"] for case in cases.values()]
    axes.errorbar(list(cases), ratios, [below, above], fmt=style, capsize=3, label=label)


def draw_sizes(axes: Axes, cases: Cases) -> None:
    lines: dict[str, dict[str, Any]] = {}
    for case in reversed(cases):
        size, ranks = case["name"].split(", ")
        lines.setdefault(ranks, {})[size] = case
    for ranks, by_size in sorted(lines.items()):
        draw_ratios(axes, by_size, "o-", ranks)
    axes.set(title="One machine with 2 CPUs", ylabel="Weir's speed over Open MPI's")
    shade_losses(axes, "Open MPI wins")


def draw_hosts(axes: Axes, cases: Cases) -> None:
    cases = cases[::-1]
    names = [case["name"] for case in cases]
    served = [case["figures"][THROUGH_A_SERVER] / case["peer"] for case in cases]
    draw_ratios(axes, {case["name"]: case for case in cases}, "o-C4", "through a switch")
    axes.plot(names, served, "s-C5", label=THROUGH_A_SERVER)
    axes.set(title="Equal links of 50 Mbit/s", ylabel="Weir's speed over that of Gloo's ring")
    shade_losses(axes, "The ring wins")


def draw_rates(axes: Axes, cases: Cases) -> None:
    lines: dict[tuple[str, str], dict[float, Any]] = {}
    for case in cases:
        path, encoding, rate = case["name"].split(", ")
        lines.setdefault((path, encoding), {})[float(rate.split()[0])] = case
    for (path, encoding), by_rate in lines.items():
        style = ("s--" if path == "No switch" else "o-") + ("C0" if encoding == "f32" else "C1")
        draw_ratios(axes, by_rate, style, f"{path}, {encoding}")
    rates = sorted({rate for by_rate in lines.values() for rate in by_rate})
    axes.set_xscale("log")
    axes.set_xticks(rates, [f"{rate:g}" for rate in rates])
    axes.set(title="4 hosts on 2 CPUs", xlabel="Each host's link, in Gbit/s")
    axes.set_ylabel("Weir's speed over that of Gloo's ring")
    shade_losses(axes, "Gloo wins", legend_at="upper right")


def shade_losses(axes: Axes, caption: str, legend_at: str = "upper left") -> None:
    axes.axhspan(0, 1, color="0.92", zorder=0)
    axes.text(0.5, 0.03, caption, ha="center", transform=axes.transAxes, color="0.3")
    axes.set_ylim(0, 1.2 * axes.get_ylim()[1])
    axes.legend(frameon=False, loc=legend_at)
    axes.spines[["top", "right"]].set_visible(False)


PANELS = {"sizes": draw_sizes, "hosts": draw_hosts, "rates": draw_rates}


def main() -> None:
    reports = [json.loads(Path(name).read_text()) for name in sys.argv[1:]]
    if not reports or any(report["name"] not in PANELS for report in reports):
        sys.exit(__doc__)
    figure = Figure(figsize=(9, 3.6), layout="constrained", facecolor="white")
    for number, report in enumerate(reports, 1):
        PANELS[report["name"]](figure.add_subplot(1, len(reports), number), report["cases"])
    rcParams["svg.fonttype"] = "none"
    figure.savefig(sys.stdout, format="svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
