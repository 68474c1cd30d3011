"""What the NCCL plugin costs: CollNet against one large call, and its TCP against NCCL's own."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from tempfile import TemporaryDirectory

from tools.comparisons.allreduce import KIB, MIB, Workload
from tools.comparisons.bridged import HOSTS, UDP, bridged_lab
from tools.comparisons.commands import BUILD, TOP, WEIR, compiled, output_of
from tools.comparisons.driven import Ranks, driven
from tools.comparisons.fast import shape
from tools.comparisons.model import Case, Comparison, Order, Round, in_turn

TARGET = 0.9
SUMS = Workload(ranks=4, size=64 * MIB, calls=1)
SENDS = Workload(ranks=2, size=64 * MIB, calls=2)
PLUGIN = {"NCCL_NET_PLUGIN": str(BUILD / "nic/libnccl-net-weir.so")}
LOOPBACK = {"NCCL_SOCKET_IFNAME": "lo"}
# Channels and their chunks. A call takes up to 8 channels, and each 8 have 8 calls in flight.
CALLS = [(8, 256 * KIB), (64, 32 * KIB), (2, 128 * KIB), (1, 32 * KIB)]
MESSAGES = [(2, 512 * KIB), (2, 128 * KIB), (8, 32 * KIB)]
# Threads for each connection, and sockets for each thread. The first is NCCL's default.
SOCKET_SETTINGS = [(0, 1), (4, 1), (2, 4)]


def alone(count: int) -> list[object]:
    return [WEIR, "run", "-n", count, "--"]


@contextmanager
def nccl_ranks(
    count: int, launcher: Sequence[object], *work: object, env: Mapping[str, str]
) -> Iterator[Ranks]:
    nccl = output_of(TOP / "tools/scripts/nccl").strip()
    with TemporaryDirectory() as meeting:
        rank = [BUILD / "tests/nccl/speed_rank", nccl, meeting, *work]
        with driven(count, *launcher, *rank, env={"NCCL_DEBUG": "WARN", **env}) as ranks:
            yield ranks


def collnet_cases(
    where: str, launcher: Sequence[object], sums: Workload, env: Mapping[str, str]
) -> Generator[Case, None, None]:
    with compiled("sum_rank.c") as plain:
        for channels, chunk in CALLS:
            work = "collnet", channels, chunk
            with (
                nccl_ranks(sums.ranks, launcher, *work, env={**PLUGIN, **env}) as many,
                driven(sums.ranks, *launcher, plain, env=env) as one,
            ):
                size, in_flight = min(channels, 8) * chunk // KIB, max(channels, 8)
                measure = in_turn(partial(sums.gigabytes, many), partial(sums.gigabytes, one))
                title = f"CollNet {where}, {in_flight} calls of {size} KiB in flight"
                yield Case(title, "GB/s", measure, TARGET)


def against_best(ours: Ranks, peers: list[Ranks], order: Order) -> Round:
    weir, rates = order.run(
        lambda: [SENDS.gigabytes(ours)], lambda: [SENDS.gigabytes(peer) for peer in peers]
    )
    return Round(weir[0], max(rates), {"GB/s with NCCL's default settings": rates[0]})


def net_cases() -> Generator[Case, None, None]:
    start = partial(nccl_ranks, SENDS.ranks, alone(SENDS.ranks))
    for channels, size in MESSAGES:
        with ExitStack() as stack:
            ours = stack.enter_context(start("Weir", channels, size, env=PLUGIN | LOOPBACK))
            peers = []
            for threads, sockets in SOCKET_SETTINGS:
                env = LOOPBACK | {"NCCL_NET_PLUGIN": "none", "NCCL_IB_DISABLE": "1"}
                env |= {"NCCL_SOCKET_NTHREADS": str(threads), "NCCL_NSOCKS_PERTHREAD": str(sockets)}
                peers.append(stack.enter_context(start("Socket", channels, size, env=env)))
            title = f"TCP over loopback, {channels} channels of {size // KIB} KiB messages"
            yield Case(title, "GB/s", partial(against_best, ours, peers), TARGET)


def cases() -> Generator[Case, None, None]:
    yield from collnet_cases("over loopback", alone(SUMS.ranks), SUMS, LOOPBACK | UDP)
    # NCCL's proxy spins, so only with one rank does the switch have a CPU of its own on two.
    single = Workload(1, SUMS.size, calls=1)
    yield from collnet_cases("of one rank over loopback", alone(1), single, LOOPBACK | UDP)
    yield from net_cases()
    with bridged_lab() as lab:
        shape(lab, 1)
        sums = Workload(len(HOSTS), 16 * MIB, calls=1)
        yield from collnet_cases("on links of 1 Gbit/s", lab.launcher("all"), sums, UDP)


COMPARISON = Comparison(
    summary="The NCCL plugin: CollNet against one large call, and its TCP against NCCL's own",
    peer="peer",
    cases=cases,
    note="One machine, with no GPU. NCCL 2.28.9's proxy makes the CollNet calls of 4 ranks over "
    "UDP, and the peer is one weir_allreduce of as many bytes: 64 MiB over loopback, and 16 MiB on "
    "shaped links between network namespaces. For TCP, 2 ranks send to each other, and the peer is "
    "the best of three settings of NCCL's sockets in each round.",
    packages=["ethtool"],
    uses_lab=True,
    targets=[
        "tools/weir/weir",
        "nic/weir/weir-dpdk.so",
        "nic/libnccl-net-weir.so",
        "tests/nccl/speed_rank",
    ],
)
