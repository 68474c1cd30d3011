import json
import os

import pytest


@pytest.fixture(scope="session")
def environment():
    """Unlike in the other suites, nothing here leads to the build."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("WEIR_")}
    return variables | {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}


@pytest.fixture
def plugin_sums(run):
    """`plugin_sums(weir, **variables)` has the doctor load the NCCL plugin and sum with it."""

    def check(weir, **variables):
        env = {"NCCL_NET_PLUGIN": "weir", "NCCL_COLLNET_ENABLE": 1, "NCCL_SOCKET_IFNAME": "lo"}
        doctor = weir, "doctor", "--nccl", "--json"
        ended = run(weir, "run", "-n", 1, "--", *doctor, env=env | variables, cwd="/")
        findings = {each["check"]: each for each in json.loads(ended.stdout)["findings"]}
        assert findings["nccl collnet"]["level"] == "ok"

    return check
