"""Runs stock NCCL through Weir on one GPU, and checks the sums and which way they went.

    python examples/nccl_one_gpu.py

It needs PyTorch with CUDA, `weir` on the path, and the plugin on the library path. Each process
gets an NCCL_HOSTID of its own, so NCCL takes them for separate hosts. They take turns on the GPU,
so nothing is timed.
"""

import argparse
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

MIB = 1 << 20
PATIENCE = timedelta(seconds=60)
SWITCHES = 2
TYPES = ["float32", "float64", "float16", "bfloat16", "int8", "uint8", "int32", "int64"]


def ask(folder: Path, switch: int, path: str) -> Any:
    client = http.client.HTTPConnection("localhost")
    with socket.socket(socket.AF_UNIX) as client.sock:
        client.sock.connect(str(folder / f"api{switch}"))
        client.request("GET", path)
        return json.load(client.getresponse())


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise SystemExit(f"FAILED: {otherwise}")


class Host:
    """One rank. It waits for the others over Gloo, so that only what it checks uses NCCL."""

    def __init__(self, folder: Path, rank: int, hosts: int) -> None:
        self.folder, self.rank, self.hosts = folder, rank, hosts
        self.switches = list(range(SWITCHES))
        dist.init_process_group("nccl", f"file://{folder}/store", PATIENCE, hosts, rank)
        self.side = dist.new_group(backend="gloo")

    def bytes_summed(self) -> int:
        torch.cuda.synchronize()
        dist.barrier(self.side)
        total = sum(ask(self.folder, n, "/v1/jobs")["totals"]["bytes_in"] for n in self.switches)
        dist.barrier(self.side)
        return int(total)

    @contextmanager
    def expect(self, name: str, through_weir: int) -> Iterator[None]:
        """The switches must take at least so many bytes from each host, or with 0 no tensor."""
        before = self.bytes_summed()
        yield
        each = (self.bytes_summed() - before) // self.hosts
        # The hosts of an idle job still agree on their shares, in far less than NCCL's least call.
        holds = each >= through_weir if through_weir else each < 32 << 10
        require(holds, f"{name}: the switches took {each} bytes from each host")
        if self.rank == 0:
            print(f"ok  {name:52} {each:10} bytes a host through the switches", flush=True)

    def values(self, rank: int, count: int, dtype: torch.dtype) -> torch.Tensor:
        """Of 1 and 2, so that a sum or product is exact in every type and order."""
        generator = torch.Generator("cuda").manual_seed(rank + count)
        return torch.randint(1, 3, (count,), generator=generator, device="cuda").to(dtype)

    def allreduce(self, count: int, dtype: torch.dtype, op: str = "SUM", group: Any = None) -> None:
        inputs = torch.stack([self.values(r, count, torch.float32) for r in range(self.hosts)])
        folds: dict[str, Callable[..., torch.Tensor]] = {"SUM": torch.sum, "PRODUCT": torch.prod}
        folds |= {"MAX": torch.amax, "MIN": torch.amin, "AVG": torch.mean}
        tensor = self.values(self.rank, count, dtype)
        dist.all_reduce(tensor, getattr(dist.ReduceOp, op), group)
        torch.testing.assert_close(tensor.float(), folds[op](inputs, 0), rtol=1e-6, atol=0)

    def check_allreduces(self) -> None:
        for size in (4, 64 << 10, 256 << 10, MIB + 4, 64 * MIB):
            with self.expect(f"sum of {size} bytes", size if size >= 256 << 10 else 0):
                self.allreduce(size // 4, torch.float32)
        for name in TYPES:
            dtype = getattr(torch, name)
            with self.expect(f"sum, product, max and min of {name}", 4 * MIB * dtype.itemsize):
                for op in ("SUM", "PRODUCT", "MAX", "MIN"):
                    self.allreduce(MIB, dtype, op)
        with self.expect("average", 4 * MIB):
            self.allreduce(MIB, torch.float32, "AVG")
        with self.expect("max of fp8, which Weir lacks", 0):
            self.allreduce(MIB, torch.float8_e4m3fn, "MAX")

    def check_other_traffic(self) -> None:
        """These go by the plugin's net table."""
        count = self.hosts * MIB
        inputs = torch.stack([self.values(r, count, torch.float32) for r in range(self.hosts)])
        own, part = inputs[self.rank], slice(self.rank * MIB, (self.rank + 1) * MIB)
        with self.expect("allgather, reduce-scatter, broadcast, all-to-all", 0):
            gathered, scattered = torch.empty_like(inputs), torch.empty_like(own[part])
            copied, exchanged = own.clone(), torch.empty_like(own)
            dist.all_gather_into_tensor(gathered, own)
            dist.reduce_scatter_tensor(scattered, own)
            dist.broadcast(copied, 1)
            dist.all_to_all_single(exchanged, own)
            require(gathered.equal(inputs), "allgather")
            require(scattered.equal(inputs.sum(0)[part]), "reduce-scatter")
            require(copied.equal(inputs[1]), "broadcast")
            require(exchanged.equal(inputs[:, part].flatten()), "all-to-all")

    def check_training(self, steps: int = 10) -> None:
        """DDP must end where one process does that takes all hosts' batches."""

        def train(wrap: Callable[[nn.Module], nn.Module], ranks: slice) -> list[torch.Tensor]:
            torch.manual_seed(0)
            layers = nn.Linear(1024, 2048), nn.Tanh(), nn.Linear(2048, 1024)
            model = wrap(nn.Sequential(*layers).double().cuda())
            optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
            for batch in torch.randn(steps, self.hosts, 8, 1024).double().cuda():
                optimizer.zero_grad()
                (model(batch[ranks]) - batch[ranks]).square().mean().backward()
                optimizer.step()
            return list(model.parameters())

        with self.expect(f"{steps} steps of DDP", steps * 32 * MIB):
            trained = train(nn.parallel.DistributedDataParallel, slice(self.rank, self.rank + 1))
        torch.testing.assert_close(trained, train(lambda m: m, slice(None)), rtol=0, atol=1e-12)

    def check_failover(self, victim: int) -> None:
        self.switches.pop()
        with self.expect("sums while one of two switches is killed", 64 * MIB):
            tensors = [torch.full((4 * MIB,), self.rank + n, device="cuda") for n in range(4)]
            calls = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
            if self.rank == 0:
                os.kill(victim, signal.SIGKILL)
            for n, (tensor, call) in enumerate(zip(tensors, calls, strict=True)):
                call.wait()
                right = sum(range(n, n + self.hosts))
                require(bool(tensor.eq(right).all()), "a sum in the failover")

    def check_abort(self) -> None:
        """Rank 0 never makes the call, so the others abort theirs in flight."""
        group = dist.new_group()
        with self.expect("a second communicator", 4 * MIB):
            self.allreduce(MIB, torch.float32, group=group)
        if self.rank != 0:
            dist.all_reduce(torch.ones(16 * MIB, device="cuda"), group=group, async_op=True)
        time.sleep(1)
        group.abort()
        with self.expect("the first, after the second was aborted in a call", 4 * MIB):
            self.allreduce(MIB, torch.float32)


def run_host(folder: Path, rank: int, hosts: int, victim: int) -> None:
    host = Host(folder, rank, hosts)
    dist.all_reduce(torch.zeros(1, device="cuda"))  # The first call makes the communicator.
    host.check_allreduces()
    host.check_other_traffic()
    host.check_training()
    host.check_failover(victim)
    host.check_abort()
    dist.destroy_process_group()


@contextmanager
def started(*command: object, **options: Any) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen([str(word) for word in command], text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def start_switch(stack: ExitStack, folder: Path, number: int) -> tuple[int, str]:
    """Returns its process id and its address."""
    config = {
        "version": 1,
        "name": f"{folder.name}-{number}",
        "hugepages": "off",
        "ports": {"udp": {"socket": "127.0.0.1:0"}},
        "management": {"socket": str(folder / f"api{number}")},
    }
    file = folder / f"switch{number}.json"
    file.write_text(json.dumps(config))
    log = stack.enter_context((folder / f"switch{number}.log").open("w"))
    switch = stack.enter_context(started("weir", "switch", "-c", file, stdout=log, stderr=log))
    while switch.poll() is None:
        with suppress(OSError):
            return switch.pid, ask(folder, number, "/v1/ports/udp")["ports"][0]["device"]
        time.sleep(0.1)
    raise SystemExit(f"the switch did not start:\n{Path(log.name).read_text()}")


def launch(hosts: int) -> int:
    folder = Path(tempfile.mkdtemp(prefix="weir-nccl-"))
    version = ".".join(map(str, torch.cuda.nccl.version()))
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, NCCL {version}")
    print(f"The logs of NCCL and the switches are in {folder}", flush=True)
    with ExitStack() as stack:
        pids, addresses = zip(
            *(start_switch(stack, folder, n) for n in range(SWITCHES)), strict=True
        )
        ranks = []
        for rank in range(hosts):
            variables = os.environ | {
                "NCCL_NET_PLUGIN": os.environ.get("NCCL_NET_PLUGIN", "weir"),
                "NCCL_COLLNET_ENABLE": "1",
                "WEIR_SWITCH": ",".join(addresses),
                "WEIR_RANK_TREES": "off",
                "NCCL_HOSTID": f"host{rank}",
                "NCCL_SOCKET_IFNAME": "lo",
                "GLOO_SOCKET_IFNAME": "lo",
                # Or PyTorch would end a process whose peer is first to abort.
                "TORCH_NCCL_ASYNC_ERROR_HANDLING": "0",
                "NCCL_DEBUG": "INFO",
                "NCCL_DEBUG_SUBSYS": "INIT,NET,TUNING",
                "NCCL_DEBUG_FILE": str(folder / f"nccl{rank}.log"),
            }
            role = ["--hosts", hosts, "--as-host", folder, rank, pids[-1]]
            ranks.append(
                stack.enter_context(started(sys.executable, __file__, *role, env=variables))
            )
        while None in (ends := [rank.poll() for rank in ranks]) and not any(ends):
            time.sleep(0.1)
    if any(ends):
        return 1
    require("via COLLNET/Weir" in (folder / "nccl0.log").read_text(), "NCCL's log lacks CollNet")
    print("All checks have passed.")
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--hosts", type=int, default=4, choices=range(3, 7))
    parser.add_argument("--as-host", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    require(torch.cuda.is_available(), "PyTorch finds no GPU")
    if arguments.as_host is None:
        return launch(arguments.hosts)
    folder, rank, victim = arguments.as_host
    run_host(Path(folder), int(rank), arguments.hosts, int(victim))
    return 0


if __name__ == "__main__":
    sys.exit(main())
