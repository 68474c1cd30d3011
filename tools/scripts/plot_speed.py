"""Draws the results of `tools/compare sizes --json` and `tools/compare hosts --json` as SVG.

Usage: python3 -m tools.scripts.plot_speed SIZES.json HOSTS.json >docs/speed.svg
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


def draw_ratios(axes: Axes, cases: dict[str, dict[str, Any]], style: str, label: str) -> None:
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


def shade_losses(axes: Axes, caption: str) -> None:
    axes.axhspan(0, 1, color="0.92", zorder=0)
    axes.text(0.5, 0.03, caption, ha="center", transform=axes.transAxes, color="0.3")
    axes.set_ylim(0, 1.2 * axes.get_ylim()[1])
    axes.legend(frameon=False, loc="upper left")
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    sizes, hosts = (json.loads(Path(name).read_text())["cases"] for name in sys.argv[1:])
    figure = Figure(figsize=(9, 3.6), layout="constrained", facecolor="white")
    left, right = figure.subplots(1, 2)
    draw_sizes(left, sizes)
    draw_hosts(right, hosts)
    rcParams["svg.fonttype"] = "none"
    figure.savefig(sys.stdout, format="svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
