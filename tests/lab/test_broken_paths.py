"""A job gets past an awkward network, and a broken one gives an error that names the cause."""

import os
import re
import shlex
import signal

import pytest

from tests.lab.fabrics import ENDLESS, bench, exact, star
from tests.support.process import wait_until

SOON = {"WEIR_TIMEOUT": 5}


def errors_of(job):
    assert job.wait() == 1, job
    return re.findall(r"^weir bench: (.*)", job.stderr, re.MULTILINE)


@pytest.mark.parametrize("hook", ["input", "output"])
def test_a_firewall_that_lets_ranks_join_but_drops_their_chunks(up, hook):
    lab = up(star(3))
    rules = f"""table ip filter {{
        chain data {{ type filter hook {hook} priority 0; udp length > 1000 @th,80,8 < 16 drop; }}
    }}"""
    lab.exec("h1", "nft", "-f", "-", input=rules)
    errors = errors_of(lab.start_job("all", *bench(), env=SOON))
    assert len(errors) == 3
    assert all("rank 1" in error and "blocked" in error for error in errors), errors


def test_a_short_mtu_in_the_middle_of_the_path(up):
    fabric = star(2, role="bridge", mtu=9000)
    fabric["nodes"] |= {"far": {"role": "bridge"}, "root": {"role": "switch", "memory": "16MiB"}}
    fabric["links"] += [{"ends": ["s0", "far"]}, {"ends": ["far", "root"], "mtu": 9000}]
    lab = up(fabric)
    lab.ping("h0", "root")
    exact(lab.start_job("all", *bench()))


def test_nat_that_gives_each_flow_a_port_of_its_own(up):
    lab = up(star(2))
    rules = "table ip nat { chain c { type nat hook postrouting priority 0; masquerade random; }; }"
    lab.exec("h1", "nft", "-f", "-", input=rules)
    exact(lab.start_job("all", *bench()))


def test_a_dpdk_port_hears_that_a_rank_has_died(up):
    lab = up(star(2, rate="50Mbit"))
    command = f'[ $WEIR_RANK = 1 ] && echo "pid $$"; exec {shlex.join(ENDLESS)}'
    job = lab.start_job("all", "sh", "-c", command)
    victim = int(job.wait_for(r"pid (\d+)$")[1])
    wait_until(lambda: lab.jobs("s0"), "the job to run")
    os.kill(victim, signal.SIGKILL)
    assert "rank 1 died or exited" in errors_of(job)[0]


def test_hosts_with_unequal_mtus_agree_on_a_chunk_size(up):
    fabric = star(3, mtu=9000)
    fabric["links"][1]["mtu"] = 1280
    exact(up(fabric).start_job("all", *bench()))


def test_a_cut_link_names_its_rank_and_a_mended_one_works_at_once(up):
    lab = up(star(3, rate="50Mbit"))
    job = lab.start_job("all", *ENDLESS, env=SOON)
    wait_until(lambda: lab.jobs("s0"), "the job to run")
    lab.command("link", "h2", "s0", "--down")
    assert sum("rank 2" in error for error in errors_of(job)) >= 2, job
    lab.command("link", "h2", "s0", "--up")
    exact(lab.start_job("all", *bench()))


def test_a_killed_switch_is_named(up):
    lab = up(star(2, rate="50Mbit"))
    job = lab.start_job("all", *ENDLESS, env=SOON)
    wait_until(lambda: lab.jobs("s0"), "the job to run")
    lab.command("kill", "s0")
    errors = errors_of(job)
    assert len(errors) == 2
    assert all(f"switch at {lab.address('s0')}" in error for error in errors), errors
