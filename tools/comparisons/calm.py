"""What a quorum costs when no rank is slow."""

from collections.abc import Generator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.comparisons.allreduce import MIB
from tools.comparisons.driven import Ranks
from tools.comparisons.lab import lab_of
from tools.comparisons.model import Case, Comparison, Order, Round
from tools.comparisons.pytorch import python, torch_ranks
from tools.comparisons.stars import HOSTS, LINK_MBPS, SWITCH, star
from tools.comparisons.steps import NOTE, against_waiting
from tools.comparisons.straggler import DYNAMIC, RANKS

MODEL_BYTES = 2 * MIB
COMPUTE_SECONDS = 8 * MODEL_BYTES / (0.9 * LINK_MBPS * 1e6)  # Headers take a tenth of a link.
STEPS = 4  # The warm-up has as many, and a quorum's first three wait for everyone.


def rates(ranks: Ranks, counts: Path, kind: str) -> tuple[float, float]:
    """Batches and steps a second. A rank that is behind takes a step, but skips its batch."""
    seconds = ranks.time(kind, MODEL_BYTES, COMPUTE_SECONDS, counts, calls=STEPS).seconds
    batches = sum(map(int, counts.read_text().split()[-len(HOSTS) :]))
    return batches / STEPS / seconds, 1 / seconds


def against_ddp(ranks: Ranks, counts: Path, kind: str, order: Order) -> Round:
    run = partial(rates, ranks, counts)
    quorum, ddp = order.run(partial(run, kind), partial(run, "ddp"))
    return Round(quorum[0], ddp[0], {"ratio of steps/s": quorum[1] / ddp[1]})


def cases() -> Generator[Case, None, None]:
    for compute_ms, steps, target in ((20, 50, 0.97), (2, 200, None)):
        measure = partial(against_waiting, RANKS, steps, ["--compute", f"{compute_ms}ms"], DYNAMIC)
        yield Case(f"{RANKS} ranks, {compute_ms} ms of compute", "steps/s", measure, target)

    python()  # Install PyTorch, if need be, before any lab is up.
    with (
        TemporaryDirectory() as folder,
        lab_of(star(SWITCH)) as lab,
        torch_ranks(len(HOSTS), lab.launcher("all"), script="overlap_rank.py") as ranks,
    ):
        for name, kind, target in (
            ("a dynamic quorum", "dynamic", 0.95),
            (f"a quorum of {len(HOSTS) - 1}", "static", None),
            ("a dynamic quorum without overlap", "serial", None),
        ):
            measure = partial(against_ddp, ranks, Path(folder, "counts"), kind)
            yield Case(f"PyTorch, {name}", "batches/s", measure, target)


COMPARISON = Comparison(
    summary="Speed with no straggler: a quorum against waiting for everyone",
    peer="waiting",
    cases=cases,
    note=f"{NOTE} In PyTorch, 8 lab hosts on links of {LINK_MBPS} Mbit/s train "
    f"{MODEL_BYTES // MIB} MiB of weights in 8 buckets, and their layers sleep for as long as the "
    "gradients take to cross a link. The peer is plain DDP on Weir.",
    uses_lab=True,
)
