"""Checks Weir with CUDA tensors: collectives, streams, side calls, DDP, FSDP and the hook.

    torchrun --nproc-per-node 2 examples/check_cuda.py

Every result is compared with one that the rank computes alone. Ranks may share a GPU. With
--device cpu it runs the same checks on CPU tensors.
"""

import argparse
import copy
import os
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
import weir.torch
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.nn.parallel import DistributedDataParallel

LONG = 11_000_003  # Elements: more pieces than there are pinned buffers, and a short last one.
STEPS = 6


class Checks:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        self.ranks = range(self.size)

    def values(self, rank: int, length: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        """Small integers, whose sums are exact in any order."""
        return ((torch.arange(length, device=self.device) * (rank + 3) + rank) % 7).to(dtype)

    def total(self, length: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return torch.stack([self.values(rank, length) for rank in self.ranks]).sum(0).to(dtype)

    def delay_the_stream(self) -> None:
        if self.device.type == "cuda":
            torch.cuda._sleep(100_000_000)

    def check_collectives(self) -> None:
        dtypes = (torch.float32, torch.bfloat16, torch.float16, torch.int64, torch.int16)
        for length, dtype in [(LONG, torch.float32), *((n, t) for n in (0, 1001) for t in dtypes)]:
            own, total = self.values(self.rank, length, dtype), self.total(length, dtype)
            everyone = torch.cat([self.values(rank, length, dtype) for rank in self.ranks])
            dist.all_reduce(found := own.clone())
            expect(found, total)
            dist.reduce(found := own.clone(), 0)
            expect(found, own if self.rank else total)
            dist.broadcast(found := own.clone(), 0)
            expect(found, everyone[:length])
            dist.all_gather_into_tensor(found := torch.empty_like(everyone), own)
            expect(found, everyone)
            dist.all_gather(parts := [torch.empty_like(own) for _ in self.ranks], own)
            expect(torch.cat(parts), everyone)
            dist.reduce_scatter_tensor(found := torch.empty_like(own), everyone)
            expect(found, own * self.size)

    def check_odd_tensors(self) -> None:
        table = torch.stack([self.values(self.rank, 999)] * 2, dim=1)
        dist.all_reduce(table[:, 0])
        expect(table, torch.stack([self.total(999), self.values(self.rank, 999)], dim=1))
        bits = torch.tensor([1 << self.rank], device=self.device)
        dist.all_reduce(bits, dist.ReduceOp.BXOR)
        expect(bits.item(), 2**self.size - 1)
        dist.all_reduce(sparse := self.values(self.rank, 50).to_sparse())
        expect(sparse.to_dense(), self.total(50))

    def check_streams(self) -> None:
        """The input is still being computed at the call, and a third stream reads the result."""
        runtime = torch.get_device_module(self.device)
        producer, consumer = runtime.Stream(), runtime.Stream()
        own, total = self.values(self.rank, LONG), self.total(LONG)
        for uses_future in (False, True):
            tensor = torch.zeros_like(own)
            runtime.synchronize()
            with runtime.stream(producer):
                self.delay_the_stream()
                tensor.copy_(own)
                work = dist.all_reduce(tensor, async_op=True)
                if self.device.type == "cuda":
                    expect(producer.query(), False)  # The call has not waited for the stream.
            with runtime.stream(consumer):
                if uses_future:
                    doubled = work.get_future().then(lambda done: 2 * done.value()[0]).wait()
                else:
                    work.wait()
                    doubled = 2 * tensor
                expect(doubled, 2 * total)

    def check_temporaries(self) -> None:
        """The allocator must not hand out an input that is still being read."""
        length, calls = 1 << 20, []
        self.delay_the_stream()
        for step in range(12):
            output = torch.empty(self.size * length, device=self.device)
            work = dist.all_gather_into_tensor(
                output, self.values(self.rank, length) + step, async_op=True
            )
            torch.full((length,), -1.0, device=self.device)
            calls.append((work, output))
        everyone = torch.cat([self.values(rank, length) for rank in self.ranks])
        for step, (work, output) in enumerate(calls):
            work.wait()
            expect(output, everyone + step)

    def check_calls_that_share_memory(self) -> None:
        whole, shard = self.values(self.rank, self.size << 20), self.values(0, 1 << 20)
        dist.reduce_scatter_tensor(shard, whole, async_op=True)
        dist.all_gather_into_tensor(whole, shard)
        expect(whole, self.total(self.size << 20))

    def check_mixed_cpu_and_cuda_calls(self) -> None:
        tensors = [self.values(self.rank, 100_000 + step) for step in range(8)]
        tensors[1::2] = [tensor.cpu() for tensor in tensors[1::2]]
        tensors[0] = tensors[0] if self.rank == 0 else tensors[0].cpu()
        self.delay_the_stream()
        works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
        dist.all_gather_object(objects := [None] * self.size, self.rank)
        expect(objects, list(self.ranks))
        for work, tensor in zip(works, tensors, strict=True):
            work.wait()
            expect(tensor.to(self.device), self.total(len(tensor)))

    def check_side_calls(self) -> None:
        """These go to NCCL. Every rank sends first, which only a batch allows."""
        length, before = 4 << 20, (self.rank - 1) % self.size
        own, table = self.values(self.rank, length), torch.zeros(length, 2, device=self.device)
        batch = [
            dist.P2POp(dist.isend, own, (self.rank + 1) % self.size),
            dist.P2POp(dist.irecv, table[:, 0], before),
        ]
        for work in dist.batch_isend_irecv(batch):
            work.wait()
        expect(table[:, 0], self.values(before, length))
        if self.rank < 2:
            (dist.send, dist.recv)[self.rank](found := own.clone(), 1 - self.rank)
            expect(found, self.values(0, length))
        ranks = torch.arange(self.size, device=self.device)
        dist.all_to_all_single(found := torch.empty_like(ranks), 10 * self.rank + ranks)
        expect(found, 10 * ranks + self.rank)
        parts = list(torch.empty_like(ranks).split(1)) if self.rank == 0 else None
        dist.gather(ranks[self.rank].view(1), parts)
        dist.scatter(found := ranks.new_empty(1), parts)
        expect(found.item(), self.rank)

    def check_compression(self) -> None:
        """A tensor gets the bits that it would get on the CPU, where it is not cut into pieces."""
        own = self.values(self.rank, LONG) * 37 / 256
        for to in ("bf16", "int8"):
            with weir.torch.compress(to):
                dist.all_reduce(found := own.clone())
                dist.all_reduce(wanted := own.to("cpu", copy=True))
            expect(found.cpu(), wanted)

    def train(self, wrap: Callable[[nn.Module], nn.Module]) -> None:
        """Compares each step's output with that of a model that trains on all ranks' data."""
        torch.manual_seed(0)
        layers = [nn.Linear(64, 1200), nn.Tanh(), nn.Linear(1200, 1200), nn.Tanh()]
        alone = nn.Sequential(*layers, nn.Linear(1200, 64)).to(self.device)
        model = wrap(copy.deepcopy(alone))
        optimizers = [torch.optim.SGD(each.parameters(), lr=0.5) for each in (model, alone)]
        for _ in range(STEPS):
            inputs = torch.randn(self.size, 16, 64).to(self.device)
            outputs = model(inputs[self.rank]), alone(inputs)
            torch.testing.assert_close(outputs[0], outputs[1][self.rank], rtol=1e-3, atol=1e-4)
            nn.functional.mse_loss(outputs[0], inputs[self.rank]).backward()
            nn.functional.mse_loss(outputs[1], inputs).backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
        if isinstance(model, DistributedDataParallel):
            weights = nn.utils.parameters_to_vector(model.parameters()).detach()
            dist.broadcast(first := weights.clone(), 0)
            expect(weights, first)

    def check_ddp(self) -> None:
        self.train(lambda model: DistributedDataParallel(model, bucket_cap_mb=1))
        options = {"gradient_as_bucket_view": True, "find_unused_parameters": True}
        self.train(lambda model: DistributedDataParallel(model, **options))

    def check_ddp_with_uneven_inputs(self) -> None:
        model = DistributedDataParallel(nn.Linear(1, 1, bias=False).to(self.device))
        with model.join(divide_by_initial_world_size=False):
            for _ in range(1 + self.rank):
                model.zero_grad()
                model(torch.ones(1, device=self.device)).backward()
                expect(round(model.module.weight.grad.item(), 5), 1.0)

    def check_fsdp(self) -> None:
        mesh = init_device_mesh(self.device.type, (self.size,))

        def shard(model: Any) -> Any:
            for part in (model[0], model[2], model):
                fully_shard(part, mesh=mesh)
            return model

        self.train(shard)
        self.train(lambda model: FullyShardedDataParallel(model, device_id=self.device))

    def check_the_hook(self) -> None:
        """Once with each rank as a host, and once with pairs of ranks that reduce first."""
        group = dist.new_group(backend="nccl" if self.device.type == "cuda" else "gloo")
        for host in (self.rank, self.rank // 2):

            def hooked(module: nn.Module, host: int = host) -> nn.Module:
                model = DistributedDataParallel(module, process_group=group, bucket_cap_mb=1)
                state = weir.torch.HookState(group, host=str(host))
                model.register_comm_hook(state, weir.torch.allreduce_hook)
                return model

            self.train(hooked)

    def check_error_feedback(self) -> None:
        """Beside 127, int8 rounds 0.25 to 0. Eight steps must still deliver 2."""
        gradient = torch.full((3 << 20,), 0.25, device=self.device)
        gradient[::32] = 127
        layer = nn.Linear(len(gradient), 1, bias=False).to(self.device)
        model = DistributedDataParallel(layer)
        state = weir.torch.HookState(host=str(self.rank), compress="int8", error_feedback=True)
        model.register_comm_hook(state, weir.torch.allreduce_hook)
        total = torch.zeros_like(gradient)
        for _ in range(8):
            model.zero_grad()
            model(gradient * self.size * (self.rank == 0)).backward()
            total += layer.weight.grad[0]
        expect(total, 8 * gradient)

    def check_a_quorum_of_everyone(self) -> None:
        model = DistributedDataParallel(nn.Linear(1, 1, bias=False).to(self.device))
        inner = torch.optim.SGD(model.parameters(), lr=1)
        optimizer = weir.torch.QuorumOptimizer(model, inner, weir.Quorum(self.size))
        model(torch.tensor([2.0 * self.rank], device=self.device)).backward()
        optimizer.step()
        expect(model.module.weight.grad.item(), self.size - 1.0)


CHECKS = {
    name.removeprefix("check_").replace("_", " "): check
    for name, check in vars(Checks).items()
    if name.startswith("check_")
}


def expect(found: Any, wanted: Any) -> None:
    torch.testing.assert_close(found, wanted, rtol=0, atol=0)


def choose_gpu() -> torch.device:
    local_rank, count = int(os.environ["LOCAL_RANK"]), torch.cuda.device_count()
    if count == 0:
        raise SystemExit("PyTorch finds no GPU; --device cpu runs the checks without one")
    if int(os.environ["LOCAL_WORLD_SIZE"]) > count:
        # NCCL lets ranks share a GPU only if it takes them for different hosts.
        os.environ["NCCL_HOSTID"] = f"rank{os.environ['RANK']}"
    torch.cuda.set_device(local_rank % count)
    return torch.device("cuda", local_rank % count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=CHECKS, metavar="CHECK")
    arguments = parser.parse_args()
    device = choose_gpu() if arguments.device == "cuda" else torch.device("cpu")
    dist.init_process_group("weir", timeout=timedelta(minutes=2))
    checks = Checks(device)
    if checks.size < 2:
        parser.error("it needs at least two ranks")
    for name in arguments.only:
        started = time.monotonic()
        CHECKS[name](checks)
        dist.barrier()
        if checks.rank == 0:
            print(f"{name}: passed in {time.monotonic() - started:.1f} s", flush=True)
    if checks.rank == 0:
        hardware = torch.cuda.get_device_name() if device.type == "cuda" else "the CPU"
        print(f"all passed on {hardware}, with {checks.size} ranks and PyTorch {torch.__version__}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
