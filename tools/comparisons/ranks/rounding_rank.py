"""Sums recorded gradients in each format. Rank 0 prints the errors in percent, as JSON.

Usage: rounding_rank.py FILE COUNT

FILE has COUNT gradients in f32, and each rank takes its own. The tree's sum is a real call. The
ring's is computed: each hop adds a gradient in f32, and rounds with libweir's code.
"""

import json
import sys
from pathlib import Path

import weir
from weir._compress import Format

FORMATS: tuple[Format, ...] = ("bf16", "int8")


def errors(path: Path, count: int, ranks: int, sums: dict[Format, bytearray]) -> dict[str, float]:
    import numpy as np  # The other ranks start far sooner without it.

    gradients = np.memmap(path, np.float32, "r").reshape(count, -1)[:ranks]
    exact = gradients.sum(0, np.float64)
    found = {}
    for name, tree in sums.items():
        ring = np.zeros_like(gradients[0])
        for gradient in gradients:
            ring += gradient
            weir.round_with_feedback(ring, np.zeros_like(ring), name)
        for way, total in (("tree", np.frombuffer(tree, np.float32)), ("ring", ring)):
            error = np.linalg.norm(total - exact) / np.linalg.norm(exact)
            found[f"{name} {way}"] = 100 * float(error)
    return found


def main() -> None:
    path, count = Path(sys.argv[1]), int(sys.argv[2])
    size = path.stat().st_size // count
    with weir.Communicator.from_env() as comm, path.open("rb") as file:
        file.seek(comm.rank * size)
        own = file.read(size)
        sums = {
            name: comm.allreduce(own, bytearray(size), dtype="f32", compress=name)
            for name in FORMATS
        }
    if comm.rank == 0:
        print(json.dumps(errors(path, count, comm.size, sums)))


if __name__ == "__main__":
    main()
