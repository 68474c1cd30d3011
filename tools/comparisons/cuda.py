"""PyTorch's all_reduce of CUDA tensors on one GPU, against Gloo."""

from collections.abc import Generator
from functools import partial

from tools.comparisons.allreduce import KIB, MIB, Workload
from tools.comparisons.commands import WEIR, output_of
from tools.comparisons.model import Case, Comparison, ComparisonError, in_turn
from tools.comparisons.pytorch import python, torch_ranks
from tools.comparisons.stars import RANK_TREES

RANKS = 4
WORKLOADS = [
    Workload(RANKS, 64 * MIB, calls=1),
    Workload(RANKS, MIB, calls=32),
    Workload(RANKS, KIB, calls=32),
]
HAS_GPU = "import torch; print(torch.cuda.is_available())"


def cases() -> Generator[Case, None, None]:
    if output_of(python(), "-c", HAS_GPU).strip() != "True":
        raise ComparisonError("cuda times copies to and from a GPU, and PyTorch finds none here")
    for name, options, env in (
        ("no switch", ["--no-switch"], RANK_TREES),
        ("a switch over UDP", [], {"WEIR_TRANSPORT": "udp"}),
    ):
        with torch_ranks(RANKS, [WEIR, "run", "-n", RANKS, *options, "--"], env) as ranks:
            for workload in WORKLOADS:
                weir = partial(workload.microseconds, ranks, "weir", "cuda")
                gloo = partial(workload.microseconds, ranks, "gloo", "cuda")
                yield Case(f"{workload}, {name}", "µs", in_turn(weir, gloo), more_is_better=False)


COMPARISON = Comparison(
    summary="dist.all_reduce of f32 on a GPU that the ranks share, against Gloo",
    peer="Gloo",
    cases=cases,
    note="Both sides copy the tensors to host memory and back. Gloo uses TCP over loopback, and "
    "Weir with no switch uses shared memory.",
)
