"""Runs a job on two rails while one of them suffers, and draws its shares as SVG.

Usage, as root: python3 -m tools.scripts.plot_shares >docs/shares.svg
It needs Matplotlib.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from matplotlib import rcParams
from matplotlib.figure import Figure

from tools.comparisons import cross, rails
from tools.comparisons.commands import compiled
from tools.comparisons.lab import Lab, lab_of
from tools.comparisons.paced import Moment, call_seconds, paced_rank

SECONDS = 16
Phase = tuple[str, float, float]


def make_trouble(lab: Lab, bursts: Path) -> list[Phase]:
    time.sleep(2)
    slowed_at = time.monotonic()
    lab.change("link", "h2", "rail1", "--rate", f"{rails.LINK_MBPS / 4}Mbit")
    time.sleep(3)
    lab.change("link", "h2", "rail1", "--rate", f"{rails.LINK_MBPS}Mbit")
    phases = [("a link at\nquarter rate", slowed_at, time.monotonic())]
    time.sleep(1.5)
    time.sleep((0.5 - time.monotonic()) % 2)  # Until the middle of an even second.
    quiet = int(time.monotonic())
    with rails.cross_traffic(lab, bursts, period=1):
        time.sleep(4)
    phases += [("UDP", quiet + second, quiet + second + 1) for second in (1, 3)]
    time.sleep(1)
    lab.change("kill", "rail1")
    return [*phases, ("the switch\nis killed", time.monotonic(), time.monotonic() + SECONDS)]


def draw(moments: list[Moment], phases: list[Phase]) -> Figure:
    start = moments[0].time
    times = [each.time - start for each in moments]
    # The impaired tree has the lower share overall. A new plan drops it, which counts as share 0.
    impaired = min((0, 1), key=lambda tree: sum(m.shares[tree] for m in moments if m.shares[1:]))
    shares = [100 * each.shares[impaired] if each.shares[1:] else 0 for each in moments]

    figure = Figure(figsize=(8, 4.2), layout="constrained", facecolor="white")
    upper, lower = figure.subplots(2, sharex=True)
    upper.stairs(shares[:-1], times, baseline=None, linewidth=2)
    upper.set(ylabel="Rail 1's share (%)", ylim=(-3, 78), yticks=[0, 20, 50])
    lower.stairs([1e3 * each for each in call_seconds(moments)], times, baseline=None, linewidth=2)
    lower.set(ylabel="Allreduce of 2 MiB (ms)", xlabel="Seconds", xlim=(0, times[-1]))
    lower.set_ylim(bottom=0)
    for name, begin, end in phases:
        span = (begin - start, min(end - start, times[-1]))
        upper.text(sum(span) / 2, 66, name, ha="center", va="center", fontsize=9)
        for axes in (upper, lower):
            axes.axvspan(*span, color="0.9", zorder=0)
            axes.spines[["top", "right"]].set_visible(False)
    return figure


def main() -> None:
    with (
        paced_rank() as rank,
        compiled("udp_bursts.c") as bursts,
        lab_of(rails.dual_rail()) as lab,
        ThreadPoolExecutor(1) as pool,
    ):
        job = pool.submit(rank.moments, lab, cross.SIZE, SECONDS)
        phases = make_trouble(lab, bursts)
        moments = job.result()
    rcParams["svg.fonttype"] = "none"
    draw(moments, phases).savefig(sys.stdout, format="svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
