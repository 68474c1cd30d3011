"""Allreduce on one machine with no switch, against the faster of Open MPI and MPICH."""

import os
from collections.abc import Generator, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from tools.comparisons.allreduce import KIB, MIB, Workload
from tools.comparisons.commands import TOP, WEIR, compiled, output_of
from tools.comparisons.driven import Ranks, driven
from tools.comparisons.model import Case, Comparison, Order, Round

OPEN_MPI_PACKAGES = ("libopenmpi-dev", "openmpi-bin")
MPICH = "mpich==5.0.2"
# Both make the peers faster. glibc's `rep movsb` is slow on AMD's Zen for buffers from malloc(),
# and a peer's scratch buffer should not be mapped anew for each call.
PEERS_ENVIRONMENT = {
    "GLIBC_TUNABLES": f"glibc.cpu.x86_rep_movsb_threshold={1 << 30}"
    f":glibc.malloc.mmap_threshold={1 << 30}:glibc.malloc.trim_threshold={1 << 30}"
}
RANKS = (2, 4)
# The calls of one run, by their size.
CALLS = {64 * MIB: 2, 8 * MIB: 12, MIB: 100, 64 * KIB: 500, KIB: 2000}


def is_oversubscribed(ranks: int) -> bool:
    return ranks > len(os.sched_getaffinity(0))


def mpirun(ranks: int) -> list[object]:
    # Open MPI 5 calls the vader transport sm, and knows both names.
    options = ["--allow-run-as-root", "--mca", "pml", "ob1", "--mca", "btl", "self,vader"]
    if is_oversubscribed(ranks):
        # Make a waiting rank yield, or it spins on the core that the others need.
        options += ["--mca", "mpi_yield_when_idle", "1"]
    return ["mpirun.openmpi", "-n", ranks, "--oversubscribe", *options]


def mpiexecs(mpich: Path, ranks: int) -> dict[str, list[object]]:
    """MPICH's own algorithm for shared memory, and those on messages, which may be faster."""
    start: list[object] = [mpich / "mpiexec", "-n", ranks]
    on_messages = ["-genv", "MPIR_CVAR_DEVICE_COLLECTIVES", "none"]
    if is_oversubscribed(ranks):
        # It never yields, so its own algorithm would lose a time slice for each small piece.
        return {"MPICH on messages": [*start, *on_messages]}
    start += ["-bind-to", "core"]
    return {"MPICH": start, "MPICH on messages": [*start, *on_messages]}


def compiled_for_mpi(source: str, mpicc: object = "mpicc.openmpi") -> AbstractContextManager[Path]:
    return compiled(source, "-DWITH_MPI", compiler=str(mpicc))


def measure(workload: Workload, weir: Ranks, peers: Mapping[str, Ranks], order: Order) -> Round:
    def time(name: str) -> float:
        # Each of those calls takes milliseconds, however small it is.
        is_slow = name.startswith("MPICH") and is_oversubscribed(workload.ranks)
        calls = min(workload.calls, 4) if is_slow else workload.calls
        return replace(workload, calls=calls).microseconds(peers[name])

    (ours,), theirs = order.run(
        lambda: [workload.microseconds(weir)], lambda: [time(name) for name in peers]
    )
    return Round(ours, min(theirs), dict(zip(peers, theirs, strict=True)))


def cases() -> Generator[Case, None, None]:
    mpich = Path(output_of(TOP / "tools/scripts/venv", "mpich", MPICH).strip(), "bin")
    with (
        compiled("sum_rank.c") as own,
        compiled_for_mpi("sum_rank.c") as for_open_mpi,
        compiled_for_mpi("sum_rank.c", mpich / "mpicc") as for_mpich,
    ):
        for count in RANKS:
            commands = {"Open MPI": [*mpirun(count), for_open_mpi]}
            commands |= {
                name: [*words, for_mpich] for name, words in mpiexecs(mpich, count).items()
            }
            with ExitStack() as stack:
                weir = stack.enter_context(
                    driven(count, WEIR, "run", "--no-switch", "-n", count, "--", own)
                )
                peers = {
                    name: stack.enter_context(driven(count, *words, env=PEERS_ENVIRONMENT))
                    for name, words in commands.items()
                }
                for size, calls in CALLS.items():
                    workload = Workload(count, size, calls)
                    target = 1.0 if size >= MIB else None
                    rounds = partial(measure, workload, weir, peers)
                    yield Case(str(workload), "µs", rounds, target, more_is_better=False)


COMPARISON = Comparison(
    summary="Allreduce of f32 on one machine with no switch, against Open MPI and MPICH",
    peer="the faster MPI",
    cases=cases,
    note="All three use shared memory. Each round counts the fastest of the peers. With more "
    "ranks than CPUs, Open MPI has to yield and MPICH spins. Neither is meant to run so.",
    packages=OPEN_MPI_PACKAGES,
    targets=("tools/weir/weir",),
)
