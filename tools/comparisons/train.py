"""Communication-bound DDP on a lab of 8 hosts, against Gloo."""

from collections.abc import Generator
from functools import partial

from tools.comparisons.allreduce import MIB
from tools.comparisons.driven import Ranks
from tools.comparisons.model import Case, Comparison, in_turn
from tools.comparisons.pytorch import torch_ranks
from tools.comparisons.stars import HOSTS, switched_and_bridged

MODEL_BYTES = 4 * MIB
STEPS = 2  # The warm-up has as many, and DDP settles on its buckets in the second.


def steps_per_second(ranks: Ranks, backend: str) -> float:
    return 1 / ranks.time(backend, "train", MODEL_BYTES, calls=STEPS).seconds


def cases() -> Generator[Case, None, None]:
    with (
        switched_and_bridged() as (switched, bridged),
        torch_ranks(len(HOSTS), switched.launcher("all")) as tree,
        torch_ranks(len(HOSTS), bridged.launcher("all")) as ring,
    ):
        rate = steps_per_second
        measure = in_turn(partial(rate, tree, "weir"), partial(rate, ring, "gloo"))
        yield Case(f"{MODEL_BYTES // MIB} MiB of weights, 8 hosts", "steps/s", measure, target=1.4)


COMPARISON = Comparison(
    summary="Steps a second of communication-bound DDP on 8 lab hosts, against Gloo",
    peer="Gloo",
    cases=cases,
    note="The hosts are network namespaces of this machine, on links shaped to 50 Mbit/s so that "
    "links and not CPUs are the limit. Gloo crosses a Linux bridge; both have default settings.",
    uses_lab=True,
)
