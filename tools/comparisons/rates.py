"""The work of `fast` over link rates, with and without a switch and compression."""

from collections.abc import Generator
from functools import partial
from itertools import product

from tools.comparisons.allreduce import MIB, Workload
from tools.comparisons.bridged import HOSTS, NOTE, UDP, bridged_lab
from tools.comparisons.fast import shape
from tools.comparisons.model import Case, Comparison, in_turn
from tools.comparisons.pytorch import python, torch_ranks
from tools.comparisons.stars import RANK_TREES

GIGABITS = (0.1, 0.4, 1, 2.5, 4, 6)
MIB_PER_GIGABIT = 16  # A ring of 4 that fills its links then takes 0.2 s.
# The ranks' variables, for each way to sum.
PATHS = {"A switch": {}, "No switch": RANK_TREES | {"WEIR_SWITCH": ""}}
# Each format's value of WEIR_COMPRESS, and the work that checks its sums.
FORMATS = {"f32": ("off", "allreduce"), "int8": ("int8", "rounded")}


def cases() -> Generator[Case, None, None]:
    python()  # Install PyTorch, if need be, before any lab is up.
    with bridged_lab() as lab:
        for (path, variables), (name, (compress, work)) in product(PATHS.items(), FORMATS.items()):
            settings = UDP | variables | {"WEIR_COMPRESS": compress}
            launcher = [*lab.launcher("all"), "env", *map("=".join, settings.items())]
            with torch_ranks(len(HOSTS), launcher) as ranks:
                for gigabits in GIGABITS:
                    shape(lab, gigabits)
                    size = round(MIB_PER_GIGABIT * gigabits) * MIB
                    rate = partial(Workload(len(HOSTS), size, calls=1).megabits, ranks)
                    sides = partial(rate, "weir", work), partial(rate, "gloo", "allreduce")
                    # A new job's window is still growing in its second short call.
                    for side in sides:
                        side()
                    yield Case(f"{path}, {name}, {gigabits} Gbit/s", "Mbit/s", in_turn(*sides))


COMPARISON = Comparison(
    summary="dist.all_reduce among 4 hosts by link rate, with and without a switch and int8",
    peer="Gloo",
    cases=cases,
    note=f"{NOTE} The server's link is never shaped, and with a switch it gets all the data. "
    f"A call has {MIB_PER_GIGABIT} MiB of f32 for each Gbit/s of a link. Gloo always sends f32, "
    "and rates count the bytes of f32. At each rate, both sides first make two untimed calls.",
    packages=["ethtool"],
    uses_lab=True,
)
