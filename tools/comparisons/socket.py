"""What a switch on kernel sockets costs in CPU time, against the least that the kernel needs."""

from collections.abc import Callable, Generator
from functools import partial

from tools.comparisons.bridged import GIGABITS, HOSTS, NOTE, SIZE, UDP, bridged_lab
from tools.comparisons.commands import compiled, in_background
from tools.comparisons.driven import Timing, driven
from tools.comparisons.model import Case, Comparison, Order, Round

INTAKE = len(HOSTS) * GIGABITS


def measure(switch: Callable[[], Timing], echo: Callable[[], Timing], order: Order) -> Round:
    weir, peer = order.run(switch, echo)
    figures = {
        "Gbit/s into the switch": INTAKE / weir.seconds,
        "into the echo": INTAKE / peer.seconds,
    }
    return Round(INTAKE / weir.cpu_seconds, INTAKE / peer.cpu_seconds, figures)


def cases() -> Generator[Case, None, None]:
    with compiled("sum_rank.c") as rank, compiled("udp_echo.c") as echo, bridged_lab() as lab:
        server = lab.status["nodes"]["server"]
        with (
            in_background(*lab.on("server"), echo, "serve") as echoing,
            driven(len(HOSTS), *lab.launcher("all"), rank, env=UDP) as ranks,
            driven(len(HOSTS), *lab.launcher("all"), echo, server["addresses"][0]) as clients,
        ):
            weir = partial(ranks.time, SIZE, cpu_of=server["switch"]["pid"])
            peer = partial(clients.time, SIZE, cpu_of=echoing.process.pid)
            yield Case("32 MiB, MTU 1500", "Gbit/CPU s", partial(measure, weir, peer), target=0.7)


COMPARISON = Comparison(
    summary="Bits into a socket switch for each of its CPU seconds, against a bare UDP echo",
    peer="echo",
    cases=cases,
    note=NOTE + " The echo uses GSO, GRO and batched calls, and reads no payload. Weir's headers "
    "do not count as intake. A CPU second is the user and system time of all threads.",
    packages=["ethtool"],
    uses_lab=True,
)
