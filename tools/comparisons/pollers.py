"""A Weir switch or dpdk-testpmd on one CPU, loaded through its memif ports from another."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from tools.comparisons.commands import BUILD, WEIR
from tools.comparisons.model import ComparisonError, Order

LOAD = "tests/benchmarks/memif_load"
TARGETS = [LOAD, "tools/weir/weir"]
SPAN_SECONDS = 0.03
SPANS = 12  # Of each side in a round.
SWITCH_MAC = "02:00:00:00:00:01"  # Where the load sends gradients.
# Both sides use hugepages if this many bytes of them are free. Otherwise neither does.
HUGEPAGE_BYTES = 512 << 20


@dataclass(frozen=True)
class Load:
    mode: str
    number: int  # Bytes in a chunk, or stations.
    ports: int


@dataclass(frozen=True)
class Outcome:
    frames_per_second: float
    load_idle_share: float


# Gives a function that measures one span. Between spans, the server is stopped.
Poller = AbstractContextManager[Callable[[], Outcome]]


def has_hugepages() -> bool:
    pools = Path("/sys/kernel/mm/hugepages").glob("hugepages-*kB/free_hugepages")
    sizes = (int(pool.read_text()) * int(pool.parent.name[10:-2]) * 1024 for pool in pools)
    return any(size >= HUGEPAGE_BYTES for size in sizes)


def memory_note() -> str:
    return "Both run on " + ("hugepages." if has_hugepages() else "ordinary memory.")


def memif_device(socket: Path, number: int) -> str:
    return f"net_memif{number},role=server,id={number},socket={socket},socket-abstract=no"


def _cpus() -> tuple[int, int]:
    """The CPU of the load generator, and that of the switch under test."""
    allowed = sorted(os.sched_getaffinity(0))
    if len(allowed) < 2:
        raise ComparisonError("this takes two CPUs")
    return allowed[0], allowed[-1]


@contextmanager
def _running(command: Sequence[object], ready: str, folder: Path) -> Iterator[int]:
    """Runs a server, with its output in the folder's `out` and `err`, and gives its id."""
    out, err = folder / "out", folder / "err"
    with out.open("w") as stdout, err.open("w") as stderr:
        process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=stderr,
            env={**os.environ, "RUNTIME_DIRECTORY": str(folder)},
        )
    try:
        deadline = time.monotonic() + 60
        while ready not in (output := out.read_text() + err.read_text()):
            if process.poll() is not None or time.monotonic() > deadline:
                raise ComparisonError(f"{command[0]} did not start:\n{output}")
            time.sleep(0.02)
        yield process.pid
    finally:
        process.send_signal(signal.SIGCONT)
        process.send_signal(signal.SIGINT)
        try:
            process.communicate(timeout=20)
        except subprocess.TimeoutExpired:
            process.kill()


def _offer(load: Load, socket: Path, server: int, afterwards: ExitStack) -> Callable[[], Outcome]:
    """The load stays connected until `afterwards` closes, so that the server can stop first."""
    words = [
        "taskset",
        "-c",
        _cpus()[0],
        BUILD / LOAD,
        load.mode,
        socket,
        SPAN_SECONDS,
        load.number,
    ]
    pipe = subprocess.PIPE
    process = subprocess.Popen([str(word) for word in words], stdin=pipe, stdout=pipe, text=True)
    afterwards.enter_context(process)

    def await_span() -> Outcome:
        line = process.stdout.readline() if process.stdout else ""
        if not line:
            raise ComparisonError(f"the load ended with status {process.wait()}")
        os.kill(server, signal.SIGSTOP)  # It would poll on the CPU that the other side needs.
        figures = json.loads(line)
        return Outcome(figures["frames_per_second"], figures["idle_share"])

    def span() -> Outcome:
        os.kill(server, signal.SIGCONT)
        print(file=process.stdin, flush=True)
        return await_span()

    await_span()
    return span


def interleave(weir: Poller, peer: Poller, order: Order) -> tuple[Outcome, Outcome]:
    """One round. A poller takes long to start, so both start first and then take short turns."""
    with weir as ours, peer as theirs:
        orders = [order, Order(not order.weir_first)] * (SPANS // 2)
        own, peers = zip(*(each.run(ours, theirs) for each in orders), strict=True)
    return _mean(own), _mean(peers)


def _mean(spans: Sequence[Outcome]) -> Outcome:
    rate = fmean(span.frames_per_second for span in spans)
    return Outcome(rate, fmean(span.load_idle_share for span in spans))


@contextmanager
def weir_switch(
    load: Load, mode: str, *, dpdk_driver: bool = False, telemetry: dict[str, str] | None = None
) -> Iterator[Callable[[], Outcome]]:
    """With `dpdk_driver`, the ports are testpmd's, in place of the switch's own memif server."""
    with TemporaryDirectory(prefix="weir-") as name, ExitStack() as afterwards:
        folder = Path(name)
        socket = folder / "memif"
        ports: dict[str, dict[str, object]] = {}
        for number in range(load.ports):
            port = ports[f"p{number}"] = {"mode": mode, "mac": SWITCH_MAC, "mtu": 9000}
            if dpdk_driver:
                port["device"] = memif_device(socket, number)
            else:
                port["memif"] = {"socket": str(socket), "id": number}
        config: dict[str, object] = {
            "version": 1,
            "cores": [_cpus()[1]],
            "hugepages": "on" if has_hugepages() else "off",
            "management": {"socket": "off", "telemetry": "off"},
            "ports": ports,
        }
        if telemetry:
            config["telemetry"] = telemetry
        if mode == "bridge":
            config["bridge"] = {"addresses": ["10.0.0.1/24"]}
        (folder / "switch.json").write_text(json.dumps(config))
        with _running([WEIR, "switch", "-c", folder / "switch.json"], "ready", folder) as server:
            yield _offer(load, socket, server, afterwards)


@contextmanager
def testpmd(load: Load, topology: str, frame_bytes: int) -> Iterator[Callable[[], Outcome]]:
    with TemporaryDirectory(prefix="weir-") as name, ExitStack() as afterwards:
        folder = Path(name)
        socket = folder / "memif"
        other, measured = _cpus()
        eal = [f"--lcores=0@{other},1@{measured}", "--no-pci", "--no-telemetry"]
        eal += ["--in-memory"] if has_hugepages() else ["--no-huge", "--no-shconf", "-m", "512"]
        eal += [f"--vdev={memif_device(socket, number)}" for number in range(load.ports)]
        options = [
            "--forward-mode=macswap",
            f"--port-topology={topology}",
            "--total-num-mbufs=8192",
        ]
        options += [f"--mbuf-size={max(2176, frame_bytes + 256)}", "--disable-link-check"]
        command = ["stdbuf", "-oL", "dpdk-testpmd", *eal, "--", *options]
        with _running(command, "Press enter to exit", folder) as server:
            yield _offer(load, socket, server, afterwards)


def evidence(weir: Outcome, peer: Outcome) -> dict[str, float]:
    """Shows that the measured core was the bottleneck, and not the load's."""
    return {
        "load idle under Weir %": 100 * weir.load_idle_share,
        "load idle under the peer %": 100 * peer.load_idle_share,
    }
