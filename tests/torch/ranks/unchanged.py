"""A script that knows nothing of Weir, and starts its own ranks in new interpreters."""

import os
import sys

assert "torch" not in sys.modules or __name__ != "__main__"

import torch  # noqa: E402
from torch.distributed import all_reduce, get_backend, init_process_group, new_group  # noqa: E402


def rank_main(rank, store):
    init_process_group("nccl", f"file://{store}", rank=rank, world_size=2)
    control = new_group(backend="gloo")
    torch.distributed.monitored_barrier(control)
    all_reduce(total := torch.tensor(rank + 1))
    os.write(1, f"{total} on {get_backend()} and {get_backend(control)}\n".encode())


if __name__ == "__main__":
    print(sys.argv[2:], os.environ.get("CUSTOMISED"), flush=True)
    torch.multiprocessing.spawn(rank_main, (sys.argv[1],), nprocs=2)
