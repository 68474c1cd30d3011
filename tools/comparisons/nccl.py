"""What the NCCL plugin costs: CollNet against one large call, and its TCP against NCCL's own."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from tempfile import TemporaryDirectory

from tools.comparisons.allreduce import KIB, MIB, Workload
from tools.comparisons.commands import BUILD, TOP, WEIR, compiled, output_of
from tools.comparisons.driven import Ranks, driven
from tools.comparisons.model import Case, Comparison, Order, Round, in_turn

TARGET = 0.9
SUMS = Workload(ranks=4, size=64 * MIB, calls=1)
SENDS = Workload(ranks=2, size=64 * MIB, calls=2)
PLUGIN = {"NCCL_NET_PLUGIN": str(BUILD / "nic/libnccl-net-weir.so")}
# Channels and their chunks. A call takes up to 8 channels, and each 8 have 8 calls in flight.
CALLS = [(8, 256 * KIB), (64, 32 * KIB), (2, 128 * KIB), (1, 32 * KIB)]
MESSAGES = [(2, 512 * KIB), (2, 128 * KIB), (8, 32 * KIB)]
# Threads for each connection, and sockets for each thread. The first is NCCL's default.
SOCKET_SETTINGS = [(0, 1), (4, 1), (2, 4)]


@contextmanager
def nccl_ranks(
    count: int, what: str, shape: tuple[int, int], env: Mapping[str, str]
) -> Iterator[Ranks]:
    nccl = output_of(TOP / "tools/scripts/nccl").strip()
    env = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_DEBUG": "WARN", **env}
    with TemporaryDirectory() as meeting:
        rank = [BUILD / "tests/nccl/speed_rank", nccl, meeting, what, *shape]
        with driven(count, WEIR, "run", "-n", count, "--", *rank, env=env) as ranks:
            yield ranks


def collnet_cases() -> Generator[Case, None, None]:
    with compiled("sum_rank.c") as plain:
        for transport, name in (("udp", "UDP"), ("dpdk", "memif")):
            env = {"WEIR_TRANSPORT": transport}
            for channels, chunk in CALLS:
                with (
                    nccl_ranks(SUMS.ranks, "collnet", (channels, chunk), PLUGIN | env) as ours,
                    driven(SUMS.ranks, WEIR, "run", "-n", SUMS.ranks, "--", plain, env=env) as one,
                ):
                    size, in_flight = min(channels, 8) * chunk // KIB, max(channels, 8)
                    measure = in_turn(partial(SUMS.gigabytes, ours), partial(SUMS.gigabytes, one))
                    title = f"CollNet, {in_flight} calls of {size} KiB in flight, {name}"
                    yield Case(title, "GB/s", measure, TARGET)


def against_best(ours: Ranks, peers: list[Ranks], order: Order) -> Round:
    weir, rates = order.run(
        lambda: [SENDS.gigabytes(ours)], lambda: [SENDS.gigabytes(peer) for peer in peers]
    )
    return Round(weir[0], max(rates), {"GB/s with NCCL's default settings": rates[0]})


def net_cases() -> Generator[Case, None, None]:
    for shape in MESSAGES:
        with ExitStack() as stack:
            ours = stack.enter_context(nccl_ranks(SENDS.ranks, "Weir", shape, PLUGIN))
            peers = []
            for threads, sockets in SOCKET_SETTINGS:
                env = {"NCCL_NET_PLUGIN": "none", "NCCL_IB_DISABLE": "1"}
                env |= {"NCCL_SOCKET_NTHREADS": str(threads), "NCCL_NSOCKS_PERTHREAD": str(sockets)}
                peers.append(stack.enter_context(nccl_ranks(SENDS.ranks, "Socket", shape, env)))
            title = f"Net, {shape[0]} channels of {shape[1] // KIB} KiB messages"
            yield Case(title, "GB/s", partial(against_best, ours, peers), TARGET)


def cases() -> Generator[Case, None, None]:
    yield from collnet_cases()
    yield from net_cases()


COMPARISON = Comparison(
    summary="The NCCL plugin: CollNet against one large call, and its TCP against NCCL's own",
    peer="peer",
    cases=cases,
    note="One machine, over loopback or memif, with no GPU. NCCL 2.28.9's own proxy makes the "
    "CollNet calls of 4 ranks, 64 MiB in all, and the peer is one weir_allreduce of that size. The "
    "net's 2 ranks send to each other, and its peer is the best of three settings of NCCL's sockets "
    "in each round.",
    targets=[
        "tools/weir/weir",
        "nic/weir/weir-dpdk.so",
        "nic/libnccl-net-weir.so",
        "tests/nccl/speed_rank",
    ],
)
