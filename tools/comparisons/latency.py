"""The time of each small allreduce on one machine, against Open MPI over shared memory."""

from collections.abc import Generator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.comparisons.commands import WEIR, build_rank, output_of
from tools.comparisons.model import Case, Comparison, Round
from tools.comparisons.mpi import mpirun

RANKS = 4
SOURCE = Path(__file__).with_name("ranks") / "latency_rank.c"


def measure(own: Path, peers: Path) -> Round:
    median, tail = map(float, output_of(WEIR, "run", "-n", RANKS, "--", own).split())
    peer_median, peer_tail = map(float, output_of(*mpirun(RANKS), peers).split())
    return Round(median, peer_median, {"99th percentile, Weir": tail, "Open MPI": peer_tail})


def cases() -> Generator[Case, None, None]:
    with TemporaryDirectory() as folder:
        own, peers = build_rank(SOURCE, folder), Path(folder, "mpi_rank")
        output_of("mpicc.openmpi", "-O2", "-DWITH_MPI", SOURCE, "-o", peers)
        name = f"1 KiB, {RANKS} ranks, the median call"
        yield Case(name, "us", partial(measure, own, peers), more_is_better=False)


COMPARISON = Comparison(
    summary="Latency of a 1 KiB allreduce on one machine, against Open MPI over shared memory",
    peer="Open MPI",
    target=1.0,
    cases=cases,
    note="Weir's ranks and switch share the same CPUs, and talk through virtual ports.",
    packages=["libopenmpi-dev", "openmpi-bin"],
)
