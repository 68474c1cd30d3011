"""NCCL's own loader finds the tuner in the net plugin, and its adapters call it."""

import re

import pytest

ALGORITHMS = ["tree", "ring", "direct", "chain", "nvls", "nvlstree", "pat"]
ALLGATHER, REDUCE_SCATTER, ALLREDUCE = 2, 3, 4
MIB = 1 << 20


@pytest.fixture(params=["weir", "weirv8"])
def tuner(request, start_hosts):
    """`tuner(**variables)` gives a function from the Simple protocol's costs to NCCL's choice."""

    def start(**variables):
        hosts = start_hosts([], count=1, NCCL_NET_PLUGIN=request.param, **variables)

        def choose(count, collective, size, **costs):
            table = " ".join(f"-1 -1 {costs.get(name, -1)}" for name in ALGORITHMS)
            hosts.do(f"tune {count} {collective} {size} {table}")
            after = [float(w) for w in re.findall("(?m)^costs (.*)", hosts[0].stdout)[-1].split()]
            assert set(after[0::3] + after[1::3]) == {-1}
            left = [(cost, name) for cost, name in zip(after[2::3], ALGORITHMS, strict=True)]
            return min(((cost, name) for cost, name in left if cost >= 0), default=(0, None))[1]

        return choose

    return start


def test_it_chooses_collnet_for_large_allreduces_of_three_hosts_or_more(tuner):
    choose = tuner()
    assert choose(3, ALLREDUCE, 256 << 10, ring=1, chain=9) == "chain"
    assert choose(4, ALLREDUCE, MIB, ring=1, chain=9, direct=8, nvls=7, nvlstree=2) == "nvls"
    assert choose(3, ALLREDUCE, (256 << 10) - 1, tree=9, chain=1, direct=1, nvls=1) == "tree"
    assert choose(2, ALLREDUCE, 64 * MIB, ring=9, chain=1) == "ring"
    assert choose(4, ALLREDUCE, MIB, ring=9, tree=8) == "tree"  # A type that Weir lacks.
    assert choose(4, ALLREDUCE, 4, chain=9) == "chain"  # NCCL_ALGO has left nothing else.
    assert choose(1, ALLREDUCE, 4, ring=9, nvls=1) == "nvls"  # NVLink alone.
    assert choose(1, ALLGATHER, MIB, ring=9, nvls=1) == "nvls"
    for collective in (ALLGATHER, REDUCE_SCATTER):
        assert choose(4, collective, MIB, ring=9, pat=8, direct=1, nvls=1) == "pat"
        assert choose(4, collective, MIB, direct=1) is None


def test_its_settings(tuner):
    choose = tuner(WEIR_NCCL_MIN_HOSTS=2, WEIR_NCCL_MIN_BYTES=0, WEIR_NCCL_GBPS=8)
    assert choose(2, ALLREDUCE, 4, ring=1, chain=9) == "chain"
    # A million bytes take 1000 microseconds at 8 Gbit/s.
    assert choose(2, ALLREDUCE, 10**6, ring=1001, chain=2000) == "chain"
    assert choose(2, ALLREDUCE, 10**6, ring=999, chain=1) == "ring"
