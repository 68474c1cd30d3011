"""Two hosts with one name, which resolves to 127.0.1.1 as Debian and Ubuntu install it."""

import pytest

from tests.lab.conftest import _needs_namespaces  # noqa: F401
from tests.torch.conftest import LAUNCH_DEADLINE

# Each host's first interface leads nowhere. Rank 0 knows the store only by its own name.
HOSTS = """
mount -t tmpfs none /run && hostname node || exit
printf '127.0.0.1 localhost\\n127.0.1.1 node\\n' >/run/hosts && mount --bind /run/hosts /etc/hosts
for n in 1 2; do
  ip netns add h$n && ip -n h$n link add idle type veth peer other || exit
  ip -n h$n addr add 172.16.$n.1/24 dev idle && ip -n h$n link set idle up || exit
done
ip link add eth0 netns h1 type veth peer eth0 netns h2 || exit
for n in 1 2; do
  ip -n h$n addr add 10.0.0.$n/24 dev eth0 && ip -n h$n link set eth0 up && ip -n h$n link set lo up
done
export WORLD_SIZE=2 MASTER_PORT=29500
RANK=0 MASTER_ADDR=node ip netns exec h1 "$@" &
RANK=1 MASTER_ADDR=10.0.0.1 ip netns exec h2 "$@" && wait $!
"""
CALLS = """
import datetime, os, torch, torch.distributed as dist, weir.torch
dist.init_process_group("weir", timeout=datetime.timedelta(seconds=100))
dist.all_reduce(total := torch.ones(100_000))
dist.all_to_all_single(ranks := torch.zeros(2), torch.full((2,), 1.0 + dist.get_rank()))
dist.barrier()
os.write(1, f"{total.mean()} {ranks.tolist()}\\n".encode())
"""


@pytest.mark.parametrize("python", ["newest"], indirect=True)
def test_ranks_find_each_other_with_no_switch_and_no_setting(run, python):
    namespaces = ("--net", "--mount", "--uts", "--pid", "--mount-proc", "--kill-child")
    command = ["unshare", *namespaces, "bash", "-c", HOSTS, "hosts", python, "-c", CALLS]
    env = {"WEIR_RANK_TREES": None, "GLOO_SOCKET_IFNAME": None}
    assert run(*command, env=env, timeout=LAUNCH_DEADLINE).stdout == 2 * "2.0 [1.0, 2.0]\n"
