"""PyTorch's all_reduce on one machine, against Gloo."""

from collections.abc import Generator
from functools import partial

from tools.comparisons.allreduce import KIB, MIB, Workload
from tools.comparisons.commands import WEIR
from tools.comparisons.model import Case, Comparison, in_turn
from tools.comparisons.pytorch import torch_ranks

RANKS = 4
LARGE = Workload(RANKS, 64 * MIB, calls=1)
WORKLOADS = [LARGE, Workload(RANKS, MIB, calls=32), Workload(RANKS, KIB, calls=32)]


def cases() -> Generator[Case, None, None]:
    launcher = [WEIR, "run", "-n", RANKS, "--"]
    for transport, name in (("dpdk", "shared memory"), ("udp", "UDP")):
        with torch_ranks(RANKS, launcher, {"WEIR_TRANSPORT": transport}) as ranks:
            for workload in WORKLOADS:
                weir = partial(workload.microseconds, ranks, "weir", "allreduce")
                gloo = partial(workload.microseconds, ranks, "gloo", "allreduce")
                target = 3.0 if (transport, workload) == ("dpdk", LARGE) else None
                measure = in_turn(weir, gloo)
                yield Case(f"{workload}, {name}", "µs", measure, target, more_is_better=False)


COMPARISON = Comparison(
    summary="dist.all_reduce of f32 on one machine, against Gloo",
    peer="Gloo",
    cases=cases,
    note="Gloo uses TCP over loopback, so only Weir's UDP cases are like for like. Weir's ranks "
    "and switch share the same CPUs.",
)
