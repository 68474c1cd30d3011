"""The manual's Python examples. Each gets what its page takes for granted."""

import itertools
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import torch.distributed as dist
import weir
import weir.torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

sys.path.append(str(Path(__file__).resolve().parents[3]))
from tests.support.manual import blocks

if not dist.is_initialized():
    dist.init_process_group("weir")
RANK, SIZE = dist.get_rank(), dist.get_world_size()
STORE = dist.distributed_c10d._get_default_store()
NUMBERS = itertools.count()
init_process_group = dist.init_process_group


def start_afresh(backend, **options):
    """Gloo stands in for NCCL. The first group's store stays, so that no port changes hands."""
    dist.destroy_process_group()
    store = dist.PrefixStore(f"manual{next(NUMBERS)}", STORE)
    backend = backend.replace("nccl", "gloo")
    init_process_group(backend, store=store, rank=RANK, world_size=SIZE, **options)


def exchange(handle):
    STORE.set(f"handle{RANK}", handle)
    return 1, [STORE.get(f"handle{rank}").decode() for rank in range(SIZE)]


def run(block, **names):
    text = block.text.replace("Quorum(7)", f"Quorum({SIZE - 1})")
    names |= {"torch": torch, "dist": dist, "weir": weir}
    with mock.patch.object(dist, "init_process_group", start_afresh):
        exec(compile(text, str(block), "exec"), names)
    return names


def on_buffers(block):
    gradients = np.full(10, RANK, np.float32)
    if "from_env" in block.text:
        assert (run(block)["gradients"] == (SIZE - 1) / 2).all()
        return
    with weir.Communicator(RANK, SIZE, "manual") as comm:
        run(block, comm=comm, gradients=gradients, compute_something_else=lambda: None)
    assert (gradients == sum(range(SIZE))).all()


def on_a_model(block):
    model = nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loader = [(torch.full((2, 4), RANK / SIZE), torch.ones(2, 1))] * 8
    given = {"DistributedDataParallel": DistributedDataParallel, "loss_of": nn.functional.mse_loss}
    names = run(block, model=model, optimizer=optimizer, loader=loader, **given)
    if "optimizer" not in block.text:
        names["model"](loader[0][0]).sum().backward()
        assert torch.allclose(model.weight.grad, torch.tensor((SIZE - 1) / SIZE))
    highest = model.weight.detach().clone()
    dist.all_reduce(highest, dist.ReduceOp.MAX)
    assert torch.equal(highest, model.weight)


def check_the_examples_run():
    for block in blocks("python"):
        if "comm." in block.text:
            on_buffers(block)
        elif "DistributedDataParallel" in block.text:
            on_a_model(block)
        elif "_reconfigure" not in block.text or hasattr(dist, "_reconfigure"):
            before = dist.group.WORLD
            run(block, exchange=exchange)
            assert dist.group.WORLD is not before, f"{block} is of no known kind"
            dist.all_reduce(total := torch.ones(1))
            assert total == SIZE and dist.get_backend() == "weir"
