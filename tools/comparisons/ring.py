"""A tree against a ring, where links are the limit."""

from collections.abc import Generator
from functools import partial

from tools.comparisons.pytorch import seconds_of_each

from tools.comparisons.allreduce import MIB, Workload, read_microseconds
from tools.comparisons.commands import TOP, WEIR
from tools.comparisons.lab import Lab, lab_of
from tools.comparisons.model import Case, Comparison, Round

WORKLOAD = Workload(ranks=8, size=16 * MIB, warm_ups=1, iterations=2)


def measure(lab: Lab) -> Round:
    weir_seconds = read_microseconds(lab.run("all", *WORKLOAD.bench_command())) / 1e6
    launcher = [WEIR, "lab", "run", "all", "--name", lab.name]
    counts = [WORKLOAD.size, WORKLOAD.warm_ups, WORKLOAD.iterations]
    backend_seconds, gloo_seconds = seconds_of_each(launcher, "allreduce", *counts)

    megabits = 8 * WORKLOAD.size / 1e6
    weir, gloo = megabits / weir_seconds, megabits / gloo_seconds
    link = lab.status["links"][0]["rate_bps"] / 1e6
    ring_factor = 2 * (WORKLOAD.ranks - 1) / WORKLOAD.ranks
    figures = {
        "Weir under PyTorch Mbit/s": megabits / backend_seconds,
        "Weir payload % of link": 100 * weir / link,
        # If this is far below Weir's, Gloo lost more than a ring must.
        "Gloo payload % of link": 100 * gloo * ring_factor / link,
    }
    return Round(weir, gloo, figures)


def cases() -> Generator[Case, None, None]:
    with lab_of(TOP / "conf/fabrics/star.yaml") as lab:
        yield Case(str(WORKLOAD), "Mbit/s", partial(measure, lab))


COMPARISON = Comparison(
    summary="Allreduce of f32 among lab hosts on shaped links, against Gloo's ring",
    peer="Gloo",
    target=1.6,
    cases=cases,
    note="The lab of conf/fabrics/star.yaml, on one machine. The same switch forwards Gloo's TCP. "
    "A ring of 8 sends 1.75 times the bytes of a tree.",
    packages=["iproute2"],
    needs_root=True,
)
