"""The verbs transport and other RDMA programs, on Linux's Soft-RoCE, through real switches."""

import json
import re

import pytest

from tests.roce import frames
from tests.roce.testbed import KERNEL, SWITCH
from tests.support.process import wait_until
from tests.support.tree import TOP

RAIL = {"bridge": {"addresses": ["10.0.1.1/24"]}}
# Emulated guests on a busy machine can be silent for long.
PATIENT = {"aggregation": {"lease": "60s"}}
# Guest a behind one leaf, and b behind another.
LEAVES = (
    {"a0": "10.0.0.1/24", "t0": "10.0.9.1/30"},
    {"b0": "10.0.2.1/24", "t1": "10.0.9.2/30"},
)


def settings(rank, world, switches=SWITCH, **more):
    job = {"WEIR_RANK": rank, "WEIR_WORLD_SIZE": world, "WEIR_SWITCH": switches}
    return job | {"WEIR_TRANSPORT": "verbs", "WEIR_DEBUG": 1} | more


def finish(ranks):
    for one in ranks:
        assert one.wait() == 0, one
        assert "exact over" in one.output


def await_sums(ranks, more=3):
    goal = ranks[0].output.count("summed") + more
    wait_until(lambda: ranks[0].output.count("summed") >= goal, f"sums from {ranks}")


def start_leaves(switch_on, first=None, second=None):
    leaves = []
    for index, more in enumerate((first or {}, second or {})):
        ports = {name: {"mode": "routed", "address": own} for name, own in LEAVES[index].items()}
        for name, keys in more.pop("ports", {}).items():
            ports[name] = ports.get(name, {}) | keys
        routes = [{"to": "10.0.0.0/16", "via": f"10.0.9.{2 - index}"}]
        leaves.append(switch_on(ports, routes=routes, **PATIENT, **more))
    return leaves


@pytest.mark.parametrize("service", ["rc", "uc"])
def test_every_collective_is_exact(guests, switch_on, rank, service, run, tmp_path):
    hosts = guests(mtu=4200)
    switch = switch_on("a0 b0", **PATIENT)
    env = {"WEIR_IB_QP_TYPE": service, "WEIR_IB_TC": 106}
    ranks = [host.spawn(rank, env=settings(number, 2, **env)) for number, host in enumerate(hosts)]
    finish(ranks)
    assert re.search(rf"{service.upper()} .* rxe0:1 with GID 1 .*MTU 4096", ranks[0].output)
    counters = switch.counters()
    assert min(counters["roce_message_in"], counters["roce_message_out"]) > 100
    assert counters["bad_icrc"] == counters["roce_failed"] == 0

    seen = [frame for frame in hosts[0].frames() if frame[12:14] == b"\x08\x00"]
    assert not any(map(frames.is_data_over_udp, seen))
    emitted = [frame for frame in seen if frames.is_from_a_lane(frame)]
    assert all(map(frames.has_right_icrc, emitted))
    rows = frames.decode(run, emitted, tmp_path, "infiniband.bth.opcode", "ip.dsfield.dscp")
    opcodes = ("11", "17") if service == "rc" else ("43",)
    assert {tuple(row) for row in rows} == {(opcode, "26") for opcode in opcodes}


@pytest.mark.parametrize("service", ["rc", "uc"])
def test_a_mixed_job_is_exact_with_loss_and_messages_of_two_packets(
    guests, switch_on, rank, service, spawn, namespace
):
    hosts = guests(mtu=4200)
    ports = {name: {"mtu": 1500} for name in ("a0", "b0", "k0")}
    faults = {"loss": "1%", "duplicate": "1%", "reorder": "1%"}
    bridge = {"addresses": [f"{SWITCH}/24"]}
    switch = switch_on(ports, bridge=bridge, cores=2, faults=faults, **PATIENT)
    env = {"WEIR_IB_QP_TYPE": service, "WEIR_IB_HCA": "rxe0:1", "WEIR_IB_GID_INDEX": 1}
    ranks = [host.spawn(rank, env=settings(number, 3, **env)) for number, host in enumerate(hosts)]
    ranks.append(spawn(*namespace.enter, rank, env=settings(2, 3, WEIR_TRANSPORT="udp")))
    finish(ranks)
    assert "path MTU 1024; 1400-byte chunks" in ranks[0].output
    counters = switch.counters()
    assert min(counters["injected_loss_in"], counters["injected_loss_out"]) > 0
    assert counters["roce_out_of_sequence"] > 0
    assert (counters["roce_resent"] > 0) == (service == "rc")
    assert all(map(frames.has_right_icrc, filter(frames.is_from_a_lane, hosts[1].frames())))


@pytest.mark.parametrize("service", ["rc", "uc"])
def test_two_threads_send_from_a_registered_buffer(guests, switch_on, compile_c, service):
    hosts = guests(mtu=9000)
    ports = {name: {"mtu": 9000} for name in ("a0", "b0")}
    bridge = {"addresses": [f"{SWITCH}/24"]}
    switch = switch_on(ports, bridge=bridge, cores=2, **PATIENT)
    program = compile_c(TOP / "tests/roce/registered.c")
    env = {"WEIR_IB_QP_TYPE": service, "WEIR_THREADS": 2}
    ranks = [host.spawn(program, env=settings(n, 2, **env)) for n, host in enumerate(hosts)]
    finish(ranks)
    chunk = 8112 if service == "rc" else 4016
    assert f"2 threads; {chunk}-byte chunks" in ranks[0].output
    counters = switch.counters()
    assert counters["roce_message_in"] > 2 * 5 * (4 << 15) // chunk
    assert counters["roce_packet_copied"] == counters["bad_icrc"] == 0
    seen = [frame for frame in hosts[0].frames() if frame[12:14] == b"\x08\x00"]
    assert not any(map(frames.is_data_over_udp, seen))
    assert all(map(frames.has_right_icrc, filter(frames.is_from_a_lane, seen)))
    sent = [frame for frame in seen if frames.is_roce(frame) and not frames.is_from_a_lane(frame)]
    lane_and_port = {
        (int.from_bytes(frame[47:50]) >> 14 & 63, int.from_bytes(frame[34:36])) for frame in sent
    }
    assert lane_and_port == {(0, 53952), (1, 53953)}, "the flow labels set the source ports"


@pytest.mark.parametrize("service", ["rc", "uc"])
def test_a_quorum_goes_on_without_a_late_rank(guests, switch_on, compile_c, service):
    hosts = guests()
    switch_on("a0 b0", faults={"loss": "1%"}, **PATIENT)
    program = compile_c(TOP / "tests/e2e/ranks/quorum.c", "-lm")
    env = {"WEIR_IB_QP_TYPE": service}
    ranks = [hosts[n % 2].spawn(program, "all", env=settings(n, 3, **env)) for n in range(3)]
    for one in ranks:
        assert one.wait() == 0, one
        assert "passed on verbs" in one.output


def test_a_job_fails_over_between_rails_and_takes_one_back(guests, switch_on, rank, shared):
    hosts = guests()
    rails = [switch_on("a0 b0", **PATIENT), switch_on("a1 b1", **RAIL, **PATIENT)]
    ranks = [
        host.spawn(rank, "/mnt/failed-over", env=settings(number, 2, f"{SWITCH},10.0.1.1"))
        for number, host in enumerate(hosts)
    ]

    def await_use(rail):
        goal = rail.counters()["roce_message_in"] + 50
        wait_until(lambda: rail.counters()["roce_message_in"] > goal, f"chunks from {ranks}")

    await_sums(ranks)
    await_use(rails[1])
    assert "rxe1:1" in ranks[0].output
    # For long enough that the ranks' queue pairs give up, and are replaced.
    rails[1].cli("stop")
    await_sums(ranks, 40)
    rails[1].cli("start")
    await_use(rails[1])
    rails[0].process.popen.kill()
    await_sums(ranks)
    (shared / "failed-over").touch()
    finish(ranks)


@pytest.mark.parametrize("levels", [1, 2])
def test_a_planned_tree_across_two_leaves(
    guests, switch_on, rank, spawn, namespace, runtime_dir, levels
):
    hosts = guests(networks=(0, 2), mtu=4200)
    own_port = {"k1": {"mode": "routed", "address": "10.0.1.1/24"}}
    leaves = start_leaves(switch_on, {"ports": own_port})
    nodes = {host.name: {"role": "host", "address": host.address} for host in hosts}
    links = [{"ends": ["l0", "l1"], "addresses": ["10.0.9.1", "10.0.9.2"], "rate": "100Mbit"}]
    for index, (leaf, host) in enumerate(zip(leaves, hosts, strict=True)):
        nodes[f"l{index}"] = {"role": "switch", "memory": "32MiB", "management": str(leaf.socket)}
        links += [{"ends": [host.name, f"l{index}"], "addresses": [host.address, host.gateway]}]
        links[-1]["mtu"] = 4200
    # With a second host below it, the first leaf sums too, though the second is the root.
    nodes["own"] = {"role": "host", "address": "10.0.1.9"}
    links += [{"ends": ["own", "l0"], "addresses": ["10.0.1.9", "10.0.1.1"]}]
    jobs = {"default": {"workers": ["a", "b"], "root": "l1"}}
    fabric = {
        "version": 1,
        "jobs": jobs,
        "nodes": nodes,
        "links": [{"rate": "1Gbit"} | link for link in links],
    }
    management = {"socket": str(runtime_dir / "controller.sock")}
    file = runtime_dir / "fabric.yaml"
    file.write_text(json.dumps(fabric | {"controller": {"management": management}}))
    namespace.ip("route replace 10.0.0.0/16 via 10.0.1.1")
    # The guests' network is also that of this namespace's other interface.
    namespace.ip("route replace 10.0.0.2/32 via 10.0.1.1")
    try:
        spawn(*namespace.enter, "weir", "controller", "-c", file).wait_for("ready")
        for host in hosts:
            host.run("busybox", "ip", "address", "flush", "dev", "eth1")
        on_guests = 4 if levels == 1 else 3
        ranks = [
            hosts[n // 2].spawn(rank, env=settings(n, 4, "10.0.1.9")) for n in range(on_guests)
        ]
        if levels == 2:
            udp = settings(3, 4, "10.0.1.9", WEIR_TRANSPORT="udp")
            ranks.append(spawn(*namespace.enter, rank, env=udp))
        finish(ranks)
        assert "1352-byte chunks" in ranks[0].output, "fitted as RoCE to the trunk's MTU of 1500"
    finally:
        namespace.ip("route del 10.0.0.2/32")
    counters = [leaf.counters() for leaf in leaves]
    assert sum(each["roce_message_in"] for each in counters) > 500
    if levels == 1:  # The first leaf stamps its guest's packets as it routes them.
        assert counters[0]["routed"] > 500
    else:
        assert min(each["roce_message_in"] for each in counters) > 100
    assert [each["bad_icrc"] for each in counters] == [0, 0]


def test_other_rdma_programs_cross_with_int_and_ecn_marks(guests, switch_on):
    a, b = guests(networks=(0, 2))

    def in_band(node, edge, sinks):
        watch = [{"protocol": "udp", "port": 4791}]
        keys = {"udp_port": 5555, "edge_ports": [edge], "sinks": [sinks], "watch": watch}
        return {"telemetry": {"node": node, "int": keys}}

    slow = {"queue": {"rate": "2Mbit", "limit": "1MB", "ecn": {"kmin": "2KB", "kmax": "4KB"}}}
    leaves = start_leaves(
        switch_on,
        in_band(1, "a0", "10.0.2.0/24") | {"ports": {"t0": slow}},
        in_band(2, "b0", "10.0.0.0/24"),
    )

    def pair(*command):
        server = b.spawn(*command)
        wait_until(
            lambda: server.has_ended() or ":18515" in b.run("busybox", "netstat", "-ltn"),
            "a server",
        )
        assert not server.has_ended(), server
        output = a.run(*command, b.address)
        assert server.wait() == 0, server
        return output

    assert "20 iters in" in pair("ibv_rc_pingpong", "-d", "rxe0", "-g", 1, "-n", 20, "-e", "-c")
    options = ("-d", "rxe0", "-x", 1, "-s", 8192, "-n", 10, "-u", 17, "-F", "--tclass", 2)
    assert re.search(r"^ *8192 +10 ", pair("ib_write_bw", *options), re.MULTILINE)

    for leaf in leaves:
        counters = leaf.counters()
        assert min(counters["int_begun"], counters["int_ended"]) >= 40
    sent, arrived = (
        [frame for frame in host.frames() if frames.is_roce(frame) and frame[33] == 3]
        for host in (a, b)
    )
    assert {frame[34:] for frame in arrived} <= {frame[34:] for frame in sent}
    assert all(map(frames.has_right_icrc, arrived))
    assert any(frame[15] & 3 == 3 for frame in arrived), "none was marked"


def test_the_doctor_passes_a_good_path_and_a_rank_names_what_is_wrong(guests, switch_on, rank):
    a, _ = guests()
    switch_on("a0 k0", **PATIENT)
    findings = json.loads(a.run("weir", "doctor", "--roce", "--switch", SWITCH, "--json"))
    said = {finding["check"]: finding["message"] for finding in findings["findings"][::-1]}
    assert said["gid"] == "rxe0:1 has GID 1 for RoCEv2: 10.0.0.2 on eth0"
    assert "and back by RDMA" in said["exchange"]
    assert said.keys() >= {"roce mtu", "pause", "drops", "memlock"}

    def error(**env):
        return a.run(rank, status=1, env=settings(0, 1, **env))

    a.run("ip", "route", "add", SWITCH, "dev", "eth0", "mtu", 1000)
    assert "856-byte chunks" in error()
    a.run("ip", "route", "del", SWITCH)
    assert "rxe0 is not in WEIR_IB_HCA" in error(WEIR_IB_HCA="mlx5_0")
    assert "no GID for RoCEv2 over IPv4 at WEIR_IB_GID_INDEX 0" in error(WEIR_IB_GID_INDEX=0)
    switch_on({"udp": {"socket": f"{KERNEL}:4900"}})
    assert "its port is a kernel socket" in error(switches=f"{KERNEL}:4900")
    # Its RoCE packets leave by a port that leads nowhere.
    a.run("ip", "neighbour", "add", SWITCH, "lladdr", "02:00:00:00:00:99", "dev", "eth1")
    assert "UDP gets through, but nothing came back on rxe1:1" in error(WEIR_IB_HCA="rxe1")
