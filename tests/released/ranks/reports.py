"""Checks of the parts of the Python package that the release's buffers.py leaves out."""

import re
import time

import numpy as np
import weir
from buffers import COMM, RANK, SIZE


def check_a_quorum_reports_its_contributors():
    is_late = RANK == SIZE - 1
    with weir.Communicator(RANK, SIZE, "quorum", quorum=weir.Quorum(SIZE - 1)) as comm:
        values = np.full(3000, RANK + 1.0)
        if is_late:
            COMM.barrier()
        turnout = comm.allreduce_quorum(values, tag=5)
        if not is_late:
            COMM.barrier()
        assert (turnout.contributors, turnout.counted) == (SIZE - 1, not is_late)
        assert (values == sum(range(SIZE))).all()

        rest = comm.iallreduce_quorum(None, values, quorum=weir.Quorum("all"), tag=5)
        assert rest.result().contributors == SIZE
        assert (values == SIZE).all()


def check_signals_and_lateness():
    (tree,) = COMM.signals()
    assert isinstance(tree, weir.TreeSignals)
    assert (tree.share, tree.node, tree.failovers) == (1, 1, 0)
    assert re.fullmatch(r"[\d.]+:\d+", tree.aggregator)
    while (lateness := COMM.lateness()).latest_rank is None:
        time.sleep(0.02)
    assert isinstance(lateness, weir.Lateness)
    assert 0 <= lateness.latest_rank < SIZE
    COMM.barrier()


def check_names():
    assert re.match(r"\d+\.\d+\.\d+", weir.__version__)
    assert COMM.transport in ("udp", "dpdk")
