"""Fine-tunes a pretrained language model on a text.

Usage: tune_rank.py train TEXT SEED FORMAT
       tune_rank.py gradients TEXT RANKS FILE

`train` is a rank of a DDP job, whose rank 0 prints the held-out loss before and after, as JSON.
`gradients` writes a sample of each rank's first gradient to FILE, one after another, in f32.
"""

import json
import random
import sys
from pathlib import Path

import torch
import torch.distributed as dist
import weir.torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "distilbert/distilgpt2"
LINES = 12  # Of a passage. They hold more tokens than a batch takes.
TOKENS = 64  # Of a rank's batch.
HELD_OUT = 16  # Passages.
STEPS = 10
LEARNING_RATE = 1e-4
# The sample is every 64th run of 1024 elements, and so has whole blocks of int8.
RUN, STRIDE = 1024, 64


class Task:
    """The model, which has dropout off, and the text in passages that do not overlap."""

    def __init__(self, text: str) -> None:
        self.model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
        self._tokenizer = AutoTokenizer.from_pretrained(MODEL)
        lines = Path(text).read_text().splitlines(keepends=True)
        passages = ["".join(lines[at : at + LINES]) for at in range(0, len(lines) - LINES, LINES)]
        random.Random(0).shuffle(passages)
        self.held_out, self.training = passages[:HELD_OUT], passages[HELD_OUT:]

    def loss(self, model: torch.nn.Module, passage: str) -> torch.Tensor:
        tokens = torch.tensor([self._tokenizer(passage).input_ids[:TOKENS]])
        return model(tokens, labels=tokens).loss

    def held_out_loss(self) -> float:
        with torch.no_grad():
            own = self.held_out[dist.get_rank() :: dist.get_world_size()]
            total = torch.stack([self.loss(self.model, passage) for passage in own]).sum()
        dist.all_reduce(total)
        return float(total) / HELD_OUT


def came_as_int8(gradient: torch.Tensor) -> bool:
    """Rounding changes nothing that int8 has carried."""
    lost = torch.zeros_like(gradient)
    weir.round_with_feedback(gradient.clone().numpy(), lost.numpy(), "int8")
    return not lost.any()


def train(task: Task, seed: int, options: weir.torch.Options) -> None:
    dist.init_process_group("weir", pg_options=options)
    rank, size = dist.get_rank(), dist.get_world_size()
    model = torch.nn.parallel.DistributedDataParallel(
        task.model, gradient_as_bucket_view=True, init_sync=False
    )
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True)
    before = task.held_out_loss()
    for passage in random.Random(seed).sample(task.training, STEPS * size)[rank::size]:
        optimizer.zero_grad()
        task.loss(model, passage).backward()
        optimizer.step()
    if any(came_as_int8(each.grad) != (options.compress == "int8") for each in model.parameters()):
        sys.exit("the gradients did not travel in the format that was asked for")
    after = task.held_out_loss()

    checksums = [None] * size
    own = [int(each.view(torch.int32).sum()) for each in model.parameters()]
    dist.all_gather_object(checksums, own)
    if any(theirs != own for theirs in checksums):
        sys.exit("the replicas differ")
    if rank == 0:
        print(json.dumps({"before": before, "after": after}))
    dist.destroy_process_group()


def write_gradients(task: Task, ranks: int, path: Path) -> None:
    with path.open("wb") as file:
        for passage in task.training[:ranks]:
            loss = task.loss(task.model, passage)
            for gradient in torch.autograd.grad(loss, list(task.model.parameters())):
                if gradient.numel() >= RUN * STRIDE:
                    runs = gradient.reshape(-1).unfold(0, RUN, RUN * STRIDE)
                    file.write(runs.contiguous().numpy())


def main() -> None:
    verb, text, number, last = sys.argv[1:]
    if verb == "train":
        train(Task(text), int(number), weir.torch.Options(compress=last))  # type: ignore[arg-type]
    else:
        write_gradients(Task(text), int(number), Path(last))


if __name__ == "__main__":
    main()
