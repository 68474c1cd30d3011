"""An embedding's gradient, most of whose chunks are zeros, against a dense one."""

from collections.abc import Generator
from functools import partial

from tools.comparisons import bridged, fast
from tools.comparisons.allreduce import MIB, Workload
from tools.comparisons.driven import Ranks
from tools.comparisons.lab import lab_of
from tools.comparisons.model import Case, Comparison, in_turn
from tools.comparisons.pytorch import python, torch_ranks
from tools.comparisons.stars import HOSTS, LINK_MBPS, RANK_TREES, SWITCH, star

SLOW = Workload(len(HOSTS), 12 * MIB, calls=1)
FAST = Workload(len(bridged.HOSTS), 48 * MIB, calls=1)
GIGABITS = 4


def case(links: str, workload: Workload, ranks: Ranks, target: float | None) -> Case:
    rate = partial(workload.megabits, ranks, "weir")
    measure = in_turn(partial(rate, "embedding"), partial(rate, "allreduce"))
    return Case(f"{workload}, links of {links}", "Mbit/s", measure, target)


def cases() -> Generator[Case, None, None]:
    python()  # Install PyTorch, if need be, before any lab is up.
    with lab_of(star(SWITCH)) as lab:
        for remark, env in (("", {}), (", with ranks' trees", RANK_TREES)):
            with torch_ranks(SLOW.ranks, lab.launcher("all"), env) as own:
                yield case(f"{LINK_MBPS} Mbit/s{remark}", SLOW, own, target=4.0)
    with (
        bridged.bridged_lab() as lab,
        torch_ranks(FAST.ranks, lab.launcher("all"), bridged.UDP) as own,
    ):
        fast.shape(lab, GIGABITS)
        yield case(f"{GIGABITS} Gbit/s", FAST, own, target=None)


COMPARISON = Comparison(
    summary="dist.all_reduce of a gradient with 90% of its chunks zero, against a dense one",
    peer="dense",
    cases=cases,
    note="The labs of `ring` and `fast`, with no compression. The embedding has rows of 768 f32, "
    "and every rank has used the same random rows, which touch a tenth of the 1400-byte chunks.",
    packages=["ethtool"],
    uses_lab=True,
)
