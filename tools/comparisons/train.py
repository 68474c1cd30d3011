"""Communication-bound DDP on a lab of 8 hosts, against Gloo."""

import os
from collections.abc import Generator

from tools.comparisons.allreduce import MIB
from tools.comparisons.commands import TOP, WEIR, output_of
from tools.comparisons.model import Case, Comparison, Round
from tools.comparisons.pytorch import python, seconds_of_each

MODEL_BYTES = 4 * MIB
WARM_UPS = 2  # DDP settles on its buckets in the second step.
STEPS = 5


def cases() -> Generator[Case, None, None]:
    python()  # It may have to be installed, and no lab need wait for that.
    lab = ["--name", f"train{os.getpid()}"]

    def measure() -> Round:
        launcher = [WEIR, "lab", "run", *lab, "all"]
        weir, gloo = seconds_of_each(launcher, "train", MODEL_BYTES, WARM_UPS, STEPS)
        return Round(
            1 / weir, 1 / gloo, {"Weir ms a step": 1e3 * weir, "Gloo ms a step": 1e3 * gloo}
        )

    try:
        output_of(WEIR, "lab", "up", *lab, TOP / "conf/fabrics/star.yaml")
        yield Case(f"{MODEL_BYTES // MIB} MiB of weights, 8 hosts", "steps/s", measure)
    finally:
        output_of(WEIR, "lab", "down", *lab)


COMPARISON = Comparison(
    summary="Steps a second of communication-bound DDP on 8 lab hosts, against Gloo",
    peer="Gloo",
    target=1.4,
    cases=cases,
    note="The hosts are network namespaces of this machine, on links shaped to 50 Mbit/s so that "
    "links and not CPUs are the limit. Both backends cross the same switch, with default settings.",
    packages=["ethtool", "iproute2"],
    needs_root=True,
)
