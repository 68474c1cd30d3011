"""Memory reserved for each part of a model, against a pool that is shared on demand."""

from collections.abc import Generator
from functools import partial

from tools.comparisons.commands import TOP
from tools.comparisons.lab import Lab, lab_of
from tools.comparisons.model import Case, Comparison, Order, Round
from tools.comparisons.paced import PacedRank, paced_rank

# As in the fabric file.
MODEL_BYTES = 12 * 112_000
LINK_BPS = 20e6
TRANSFER_MS = round(8e3 * MODEL_BYTES / LINK_BPS)
SECONDS = 4


def step_ms_and_root_megabytes(
    lab: Lab, rank: PacedRank, job: str, skew_ms: int
) -> tuple[float, float]:
    def at_root() -> int:
        return int(lab.get("server", "/v1/jobs")["totals"]["bytes_in"])

    before = at_root()
    times = rank.times(lab, job, MODEL_BYTES, SECONDS, skew_ms)
    steps = len(times) - 1
    return 1e3 * (times[-1] - times[0]) / steps, (at_root() - before) / steps / 1e6


def measure(lab: Lab, rank: PacedRank, skew_ms: int, order: Order) -> Round:
    (reserved, reserved_megabytes), (shared, shared_megabytes) = order.run(
        partial(step_ms_and_root_megabytes, lab, rank, "reserved", skew_ms),
        partial(step_ms_and_root_megabytes, lab, rank, "shared", skew_ms),
    )
    figures = {
        "MB at the root, reserved": reserved_megabytes,
        "MB at the root, shared": shared_megabytes,
    }
    return Round(reserved, shared, figures)


def cases() -> Generator[Case, None, None]:
    with paced_rank() as rank, lab_of(TOP / "conf/fabrics/parts.yaml") as lab:
        for name, skew_ms in (
            (f"starts spread over {TRANSFER_MS} ms", TRANSFER_MS),
            ("in step", 0),
        ):
            run = partial(measure, lab, rank, skew_ms)
            target = 1.5 if skew_ms else 0.98
            yield Case(f"8 workers, {name}", "ms a step", run, target, more_is_better=False)


COMPARISON = Comparison(
    summary="Workers out of step, with scarce switch memory: reserved parts against a shared pool",
    peer="shared pool",
    cases=cases,
    note="A lab on one machine, conf/fabrics/parts.yaml. The model has 1.3 MB, and each of three "
    "switches holds a third of it. The workers' starts are spread over the time that the model "
    "takes on one link, and a step includes that wait. The pool is Weir's own, used as ATP does.",
    uses_lab=True,
)
