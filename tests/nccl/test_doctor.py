"""weir doctor --nccl."""

import pytest

from tests.e2e.test_doctor import findings_of
from tests.nccl.conftest import PROGRAMS
from tests.support.tree import BUILD


@pytest.fixture
def doctor(managed, run, environment, tmp_path):
    """`doctor(**variables)` changes an environment in which all is well."""
    switch = managed(tenants={"lab": {"token": "secret"}}).start()
    conf = tmp_path / "nccl.conf"
    conf.write_text("# NCCL_NET=IB\nNCCL_COLLNET_ENABLE=1\nNCCL_NET_PLUGIN=absent\n")
    good = {name: None for name in environment if name.startswith("NCCL_")} | {
        "NCCL_CONF_FILE": conf,
        "NCCL_NET_PLUGIN": "weir",
        "NCCL_SOCKET_IFNAME": "lo",
        "WEIR_SWITCH": switch.address,
        "WEIR_TOKEN": "secret",
        "WEIR_RANK_TREES": None,
    }

    def examine(**variables):
        process = run("weir", "doctor", "--nccl", "--json", env=good | variables, status=None)
        return {name: each for name, each in findings_of(process).items() if "nccl" in name}

    examine.switch = switch
    return examine


def test_it_finds_nccl_and_the_plugin_and_sums_through_the_switch(doctor, nccl):
    findings = doctor(LD_LIBRARY_PATH=f"{BUILD / 'nic'}:{nccl}")
    assert {each["level"] for name, each in findings.items() if name != "nccl rdma"} == {"ok"}
    assert "2.28.9" in findings["nccl"]["message"]
    assert "TCP over lo" in findings["nccl net"]["message"]
    assert doctor.switch.get("/v1/jobs")["totals"]["bytes_in"] >= 32 << 10


def test_it_names_each_thing_that_would_keep_nccl_off_the_switch(doctor):
    other = PROGRAMS / "libnccl-net-other11.so"
    for variables, check, level, text in [
        ({"NCCL_NET_PLUGIN": None}, "plugin", "failure", "libnccl-net-absent.so: cannot open"),
        ({"NCCL_NET_PLUGIN": ""}, "plugin", "failure", "is not set"),
        ({"NCCL_NET_PLUGIN": other}, "plugin", "failure", "which is not Weir's"),
        ({"LD_LIBRARY_PATH": None}, "plugin", "failure", "is not on NCCL's library path"),
        ({"NCCL_COLLNET_ENABLE": 0}, "env", "failure", "no sum goes through Weir"),
        ({"NCCL_NET": "IB"}, "env", "failure", "passes the plugin over"),
        ({"NCCL_ALGO": "ring"}, "env", "warning", "limits the tuner's choice"),
        ({"NCCL_TUNER_PLUGIN": "none"}, "env", "warning", "Weir's tuner will not be"),
        ({"NCCL_SOCKET_IFNAME": "=l"}, "net", "failure", "no such interface"),
        ({"WEIR_NCCL_NET": other}, "rdma", "warning", "GPUDirect"),
        ({"WEIR_NCCL_GBPS": "fast"}, "collnet", "failure", "WEIR_NCCL_GBPS is 'fast'"),
        ({"WEIR_SWITCH": None}, "collnet", "failure", "WEIR_SWITCH is not set"),
        ({"WEIR_TOKEN": "wrong"}, "collnet", "failure", "token"),
    ]:
        finding = doctor(**variables)[f"nccl {check}"]
        assert finding["level"] == level, variables
        assert text in finding["message"]
