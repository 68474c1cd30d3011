"""NCCL's own loader and proxy drive the plugin, in four processes, through real switches."""

import re
import signal

import pytest

from tests.nccl.conftest import Hosts
from tests.support.process import wait_until
from tests.support.tree import BUILD

KIB = 1 << 10
SUMS_BYTES = 20 * 32 * KIB + 9 * 256 * KIB  # For each channel, in the order "sums".
LOSSY = {"faults": {"loss": "2%", "duplicate": "1%", "reorder": "1%"}}
JOINED = "^has CollNet beside Weir$"
NOT_JOINED = "^has no CollNet beside Weir$"


@pytest.fixture
def switch(managed):
    return managed().start()


def totals(switch):
    return switch.get("/v1/jobs")["totals"]


@pytest.mark.parametrize(
    ("plugin", "channels"), [("weir", 1), ("weir", 2), ("weir", 10), ("weirv8", 2)]
)
def test_sums_are_exact_under_loss(managed, start_hosts, plugin, channels):
    switch = managed(**LOSSY).start()
    hosts = start_hosts([switch.address], channels=channels, NCCL_NET_PLUGIN=plugin)
    hosts.do("connect").all_say(JOINED).do("sums", "free").end()
    hosts.all_say(rf"Loaded collnet plugin Weir \(v{8 if plugin == 'weirv8' else 11}\)")
    hosts.all_say(f"NCCL INFO NET/Weir : job nccl-.* has a tree through {switch.address},")
    hosts.all_say(f"ends, after .* {channels * SUMS_BYTES} bytes")
    assert totals(switch)["bytes_in"] >= 4 * channels * SUMS_BYTES
    assert totals(switch)["results_resent"] > 0
    assert totals(switch)["jobs_failed"] == 0


def test_each_type_and_operation_is_right_or_declined(switch, start_hosts):
    hosts = start_hosts([switch.address], channels=1).do("connect", "types")
    unsigned_order = [f"{kind} {op}" for kind in (3, 5) for op in (2, 3)]
    fp8 = [f"{kind} {op}" for kind in (10, 11) for op in range(4)]
    assert re.findall("(?m)^lacks (.*)", hosts[0].stdout) == unsigned_order + fp8
    hosts.tell("allgather")
    hosts.all_say("NCCL WARN NET/Weir : CollNet does only allreduce").end(status=1)


def test_calls_are_balanced_over_two_switches(managed, start_hosts):
    switches = [managed().start(), managed().start()]
    hosts = start_hosts([each.address for each in switches]).do("connect", "sums", "long", "free")
    for each in switches:
        hosts.all_say(f"sent [1-9][0-9]* bytes on its tree through {each.address},")
        assert totals(each)["bytes_in"] > 0
    hosts.end()


def stall(hosts, order):
    """Leaves calls in flight on all hosts but the first, and returns what waits for them."""
    others = Hosts(hosts[1:])
    finish = others.tell(order)
    others.all_say("^in flight$")
    return finish


def test_a_switch_that_is_killed_in_a_call_costs_no_sum(managed, start_hosts):
    kept, killed = managed().start(), managed().start()
    address = killed.address
    # With shares that change, the calls might wait for the first host before they send anything.
    hosts = start_hosts([kept.address, address], channels=10, WEIR_BALANCE="static")
    hosts.do("connect", "sums")
    before = totals(killed)["bytes_in"]
    assert before > 0
    finish = stall(hosts, "long")
    wait_until(lambda: totals(killed)["bytes_in"] > before, "chunks to wait in the switch")
    killed.process.send_signal(signal.SIGKILL)
    Hosts(hosts[:1]).do("long")
    finish()
    hosts.do("sums", "free").end()
    hosts.all_say(f"through {kept.address}, and has a share of 100% there")


def test_hosts_go_on_with_their_own_trees_when_the_last_switch_dies(switch, start_hosts):
    # With other balancing, ranks on one machine would sum in shared memory from the start.
    hosts = start_hosts([switch.address], WEIR_RANK_TREES=None, WEIR_BALANCE="static")
    hosts.do("connect", "sums")
    finish = stall(hosts, "long")
    switch.process.send_signal(signal.SIGKILL)
    Hosts(hosts[:1]).do("long")
    finish()
    hosts.do("sums", "free").all_say("NCCL WARN NET/Weir : .* has lost its switches")
    hosts.all_say("sent [1-9][0-9]* bytes on its tree rooted in host 0").end()


def test_without_those_its_death_is_an_error_in_nccls_log(switch, start_hosts):
    address = switch.address
    hosts = start_hosts([address]).do("connect")
    stall(hosts, "long")
    switch.process.send_signal(signal.SIGKILL)
    Hosts(hosts[:1]).tell("long")
    hosts.all_say(f"NCCL WARN NET/Weir : .*{address}").all_say("proxyProgress gave 6").end(status=1)


def test_an_abort_leaves_the_freed_buffer_alone_and_tells_the_others(switch, start_hosts):
    hosts = start_hosts([switch.address], channels=10).do("connect", "sums")
    stall(hosts, "abort")()
    # The last host's input would complete the calls, and send results to memory that now faults.
    late, aborted = Hosts(hosts[:1]), Hosts(hosts[1:]).do("free")
    late.tell("long")
    late.all_say("NCCL aborted the communicator with calls in flight").end(status=1)
    aborted.end()
    switch.wait_for_no_jobs()


def test_the_first_deregistration_stops_every_job_on_the_buffer(switch, start_hosts):
    hosts = start_hosts([switch.address], count=2).do("abort-two-jobs")
    hosts.end()
    assert hosts[0].stdout.count("NCCL aborted the communicator with calls in flight") == 1
    assert hosts[0].stdout.count("test gave 6") == 3


@pytest.mark.parametrize(
    ("own", "reason"),
    [
        ({0: {"WEIR_THREADS": "many"}}, "host 0: WEIR_THREADS is 'many'"),
        ({2: {"WEIR_TRANSPORT": "pigeon"}}, "host 2: WEIR_TRANSPORT is 'pigeon'"),
        ({3: {"WEIR_NCCL_MIN_BYTES": 1}}, "hosts 0 and 3 would choose different algorithms"),
    ],
)
def test_a_join_that_fails_on_one_host_fails_on_all(switch, start_hosts, own, reason):
    hosts = start_hosts([switch.address], own=own, WEIR_TIMEOUT=1).do("connect", "free")
    hosts.all_say(NOT_JOINED).all_say(f"NCCL WARN NET/Weir : .*{reason}").end()


def test_without_a_switch_only_the_net_table_is_left(start_hosts):
    hosts = start_hosts([], count=1).do("connect")
    hosts.all_say(NOT_JOINED).all_say("NCCL WARN NET/Weir : WEIR_SWITCH is not set").end()


def test_handles_in_another_order_a_quorum_and_a_reload_change_nothing(
    switch, start_hosts, tmp_path
):
    # NCCL 2.28 forgets NCCL_NET_PLUGIN when it unloads a plugin, and then tries the default name.
    (tmp_path / "libnccl-net.so").symlink_to(BUILD / "nic/libnccl-net-weir.so")
    path = f"{BUILD / 'nic'}:{tmp_path}"
    settings = {"WEIR_QUORUM": 2, "WEIR_COMPRESS": "int8", "WEIR_JOB": "train%s"}
    hosts = start_hosts([switch.address], LD_LIBRARY_PATH=path, **settings)
    hosts.do("connect-reversed").all_say("WEIR_QUORUM has no effect")
    hosts.all_say("WEIR_COMPRESS=int8 has no effect")
    assert re.fullmatch("train%s-[0-9a-f]{16}", switch.jobs()[0]["name"])
    finish = stall(hosts, "long")  # A quorum would go on without the first host.
    Hosts(hosts[:1]).do("long")
    finish()
    hosts.do("free", "reload", "connect", "sums", "free").all_say("Unloading plugin").end()
    assert totals(switch)["jobs_admitted"] == 2


@pytest.mark.parametrize("other", ["other8", "libnccl-net-other11.so"])
def test_collnet_works_beside_another_plugin(switch, start_hosts, other):
    hosts = start_hosts([switch.address], count=2, WEIR_NCCL_NET=other).do("connect", "sums")
    hosts.all_say(JOINED).all_say("other traffic goes to the plugin Other").end()


@pytest.mark.parametrize(
    ("variable", "value", "reason"),
    [
        ("WEIR_NCCL_NET", "absent", "libnccl-net-absent.so: cannot open"),
        ("WEIR_NCCL_NET", "weir", "that is Weir's plugin"),
        ("WEIR_NCCL_NET", "libweir.so.0", "it has no net table"),
        ("NCCL_NSOCKS_PERTHREAD", "65", "'65' is not a whole number from 0 to 64"),
    ],
)
def test_a_net_that_cannot_start_says_why(start_hosts, variable, value, reason):
    hosts = start_hosts([], count=1, **{variable: value}).do("connect")
    hosts.all_say(f"NCCL WARN NET/Weir : {variable} is '{value}': {reason}")
    hosts.all_say("has no CollNet beside Socket").end()
