"""A cluster with only an ordinary switch and a spare server, against Gloo's ring."""

from collections.abc import Generator
from functools import partial

from tools.comparisons.allreduce import MIB
from tools.comparisons.commands import TOP, WEIR
from tools.comparisons.lab import Lab, lab_of
from tools.comparisons.model import Case, Comparison, Round
from tools.comparisons.pytorch import python, seconds_of_each
from tools.comparisons.stars import use_cubic

SIZE = 4 * MIB
LINK_MEGABITS = 25  # As in the fabric file.


def measure(lab: Lab) -> Round:
    launcher = [WEIR, "lab", "run", "all", "--name", lab.name]
    weir, gloo = (8e-6 * SIZE / each for each in seconds_of_each(launcher, "allreduce", SIZE, 1, 2))
    shares = {"Weir % of a link": weir, "Gloo % of a link": gloo}
    return Round(weir, gloo, {name: 100 * rate / LINK_MEGABITS for name, rate in shares.items()})


def cases() -> Generator[Case, None, None]:
    python()  # Install PyTorch, if need be, before any lab is up.
    with lab_of(TOP / "conf/fabrics/spare-and-workers.yaml") as lab:
        use_cubic(lab)
        yield Case("4 MiB, 8 workers, two spare ports", "Mbit/s", partial(measure, lab))


COMPARISON = Comparison(
    summary="dist.all_reduce behind a plain bridge with a two-port spare server, against Gloo",
    peer="Gloo",
    target=1.1,
    cases=cases,
    note="A lab on one machine, conf/fabrics/spare-and-workers.yaml, with equal links. Trees are "
    "rooted on the spare's ports and on the workers; before headers, their limit is 1.19 rings.",
    uses_lab=True,
)
