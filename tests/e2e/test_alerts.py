"""The alert rules, against promtool and against what a switch exports."""

import re
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.e2e.test_api import parse_metrics
from tests.support.process import wait_until
from tests.support.tree import TOP

RULES = TOP / "conf/prometheus/alerts.yaml"
CASES = Path(__file__).with_name("alerts_test.yaml")


@pytest.fixture(scope="module")
def promtool():
    found = subprocess.run(
        [TOP / "tools/scripts/promtool"], capture_output=True, text=True, check=False
    )
    if found.returncode != 0:
        pytest.skip(f"there is no promtool: {found.stderr}")
    return found.stdout.strip()


def rules():
    return yaml.safe_load(RULES.read_text())["groups"][0]["rules"]


def test_each_alert_fires_for_its_case_alone(promtool, run):
    run(promtool, "check", "rules", "--lint-fatal", RULES)
    run(promtool, "test", "rules", CASES)
    tested = re.findall(r'alertname="(\w+)"', CASES.read_text())
    assert tested == [rule["alert"] for rule in rules()]


def test_a_switch_exports_the_nics_counters_and_all_that_the_rules_read(promtool, run, managed):
    nic = {"device": "net_null0,no-rx=1", "mode": "endpoint", "address": "10.0.0.1/24"}
    ports = {"udp": {"socket": "127.0.0.1:0"}, "nic": nic}
    ports["m"] = {"memif": {"socket": "memif.sock"}}
    switch = managed(ports=ports | {"source": {"device": "net_null1"}}).start()
    switch.start_job().joined().sum()
    wait_until(lambda: switch.get("/v1/ports/source/stats")["ports"][0]["rx_packets"], "frames")
    switch.do("port stop source")
    text = switch.request("GET", "/metrics").text
    run(promtool, "check", "metrics", input=text)

    samples = parse_metrics(text)
    (shown,) = switch.get("/v1/ports/source/xstats")["ports"]
    received = shown["xstats"]["rx_good_packets"]
    assert received > 0
    own = {"port": "source", "counter": "rx_good_packets"}
    assert (own, received) in samples["weir_port_xstats_total"]
    for rule in rules():
        for name, label, values in re.findall(r'(weir_\w+)(?:\{(\w+)[=!~]+"(.*?)")?', rule["expr"]):
            assert samples[name], rule
            if label:
                assert set(values.split("|")) <= {labels[label] for labels, _ in samples[name]}
