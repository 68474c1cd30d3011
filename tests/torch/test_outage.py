"""Training while a switch dies."""

import signal

import pytest

from tests.lab.conftest import _needs_namespaces, new_lab  # noqa: F401
from tests.lab.fabrics import EXAMPLES
from tests.support.process import free_tcp_port, free_udp_port, wait_until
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


@pytest.mark.parametrize("python", ["newest"], indirect=True)
def test_ddp_trains_through_the_death_and_return_of_its_only_switch(
    managed, spawn, python, tmp_path
):
    ports = {"udp": {"socket": f"127.0.0.1:{free_udp_port()}"}}
    switch, stop = managed(ports=ports).start(), tmp_path / "stop"
    env = {"WEIR_SWITCH": switch.address, "WEIR_RANK_TREES": "auto", "WORLD_SIZE": 3}
    env |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_tcp_port()}
    # Ranks on one host would otherwise sum in shared memory, or find no use for a switch.
    env |= {"WEIR_REPRODUCIBLE": 1, "WEIR_BALANCE": "static"}
    command = [python, "-W", "always", RANKS / "outage.py", stop]
    ranks = [spawn(*command, env=env | {"RANK": rank}) for rank in range(3)]

    def has_summed():
        assert all(rank.returncode is None for rank in ranks), ranks
        return any(job["bytes_in"] > 4 << 20 for job in switch.jobs())

    wait_until(has_summed, "some steps on the switch", LAUNCH_DEADLINE)
    switch.process.send_signal(signal.SIGKILL)
    switch.process.wait()
    for rank in ranks:
        rank.wait_for(r"SwitchWarning[\s\S]*(stepped[\s\S]*){3}")
    switch.start()
    wait_until(has_summed, "some steps on the new switch")
    stop.touch()
    assert [rank.wait() for rank in ranks] == [0] * 3, ranks
    (digest,) = {rank.stdout for rank in ranks}
    assert len(digest) == 65
    assert [rank.stderr.count("SwitchWarning:") for rank in ranks] == [1] * 3
