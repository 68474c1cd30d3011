"""Communication-bound DDP on a lab of 8 hosts, against Gloo."""

from collections.abc import Generator
from functools import partial

from tools.comparisons.allreduce import MIB
from tools.comparisons.lab import Lab
from tools.comparisons.model import Case, Comparison, Round
from tools.comparisons.stars import switched_and_bridged, torch_seconds

MODEL_BYTES = 4 * MIB
WARM_UPS = 2  # DDP settles on its buckets in the second step.
STEPS = 5


def measure(switched: Lab, bridged: Lab) -> Round:
    work = ("train", MODEL_BYTES, WARM_UPS, STEPS)
    weir, gloo = torch_seconds("weir", switched, *work), torch_seconds("gloo", bridged, *work)
    return Round(1 / weir, 1 / gloo, {"Weir ms a step": 1e3 * weir, "Gloo ms a step": 1e3 * gloo})


def cases() -> Generator[Case, None, None]:
    with switched_and_bridged() as labs:
        name = f"{MODEL_BYTES // MIB} MiB of weights, 8 hosts"
        yield Case(name, "steps/s", partial(measure, *labs))


COMPARISON = Comparison(
    summary="Steps a second of communication-bound DDP on 8 lab hosts, against Gloo",
    peer="Gloo",
    target=1.4,
    cases=cases,
    note="The hosts are network namespaces of this machine, on links shaped to 50 Mbit/s so that "
    "links and not CPUs are the limit. Gloo crosses a Linux bridge; both have default settings.",
    packages=["ethtool"],
    uses_lab=True,
)
