"""A rank that sums and checks 1 MiB again and again, and prints its signals each time."""

import array
import json
import sys
from pathlib import Path

import weir

COUNT = 1 << 18

with weir.Communicator.from_env() as comm:
    for call in range(sys.maxsize):
        # The last element is a vote to stop.
        values = array.array("i", [call + comm.rank]) * COUNT
        values.append(Path(sys.argv[1]).exists())
        comm.allreduce(values)
        is_told = values.pop()
        assert values == array.array("i", [call * comm.size + sum(range(comm.size))]) * COUNT
        trees = {tree.aggregator.partition(":")[0]: tree._asdict() for tree in comm.signals()}
        sys.stdout.write(json.dumps({"rank": comm.rank, "call": call, "trees": trees}) + "\n")
        sys.stdout.flush()
        if is_told:
            break
