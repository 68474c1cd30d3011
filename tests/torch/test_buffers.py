import sys

import pytest

from tests.torch.conftest import RANKS


@pytest.mark.parametrize("transport", ["udp", "dpdk"])
def test_collectives_on_buffers(launch, transport):
    env = {"WEIR_TRANSPORT": transport}
    ranks = launch(3, sys.executable, RANKS / "checks.py", "buffers", env=env)
    assert ranks.stdout.count("all checks passed") == 3
