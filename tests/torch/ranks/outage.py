"""DDP beside a model that trains alone on all ranks' data, until the named file exists."""

import copy
import hashlib
import itertools
import sys
from pathlib import Path

import torch
import torch.distributed as dist
import weir.torch  # noqa: F401
from torch import nn

STEPS_AFTERWARDS = 4

dist.init_process_group("weir")
rank, size = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
alone = nn.Sequential(nn.Linear(512, 512), nn.Tanh(), nn.Linear(512, 1))
model = nn.parallel.DistributedDataParallel(copy.deepcopy(alone))
optimizers = [torch.optim.SGD(each.parameters(), lr=0.05) for each in (model, alone)]


def train():
    inputs = torch.randn(size, 16, 512)
    for network, batch in ((model, inputs[rank]), (alone, inputs)):
        network.zero_grad()
        nn.functional.mse_loss(network(batch)[..., 0], batch[..., 0]).backward()
    for optimizer in optimizers:
        optimizer.step()
    print("stepped", file=sys.stderr, flush=True)


for _ in itertools.count():
    train()
    is_told = torch.tensor(int(Path(sys.argv[1]).exists()))
    dist.all_reduce(is_told)
    if is_told:
        break
for _ in range(STEPS_AFTERWARDS):
    train()

weights, expected = (nn.utils.parameters_to_vector(each.parameters()) for each in (model, alone))
torch.testing.assert_close(weights, expected, rtol=1e-3, atol=1e-5)
sys.stdout.write(hashlib.sha256(weights.detach().numpy().tobytes()).hexdigest() + "\n")
dist.destroy_process_group()
