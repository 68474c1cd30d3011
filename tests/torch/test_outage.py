"""Training in the lab, while a rail dies."""

import pytest

from tests.lab.conftest import _needs_namespaces, new_lab  # noqa: F401
from tests.lab.fabrics import EXAMPLES
from tests.support.process import wait_until
from tests.torch.conftest import LAUNCH_DEADLINE, RANKS


@pytest.mark.parametrize("python", ["newest"], indirect=True)
def test_ddp_trains_through_the_death_of_a_switch(new_lab, python, tmp_path):  # noqa: F811
    lab = new_lab()
    lab.command("up", EXAMPLES / "dual-rail.yaml")
    stop = tmp_path / "stop"
    job = lab.start_job("all", python, RANKS / "outage.py", stop)

    def has_trained():
        assert job.returncode is None, job
        return lab.bytes_summed("rail1") > 8 << 20

    wait_until(has_trained, "some steps on both rails", LAUNCH_DEADLINE)
    lab.command("kill", "rail1")
    stop.touch()
    assert job.wait() == 0, job
    digests = job.stdout.split()
    assert len(digests) == 4
    assert len(set(digests)) == 1
