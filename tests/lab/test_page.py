"""The live page in a browser. Each test leaves page.png in its folder."""

import json
import re
import shutil

import pytest

from tests.lab.browser import Browser
from tests.lab.fabrics import leaf_spine, star
from tests.support.process import wait_until

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")

ADDRESS = "127.0.0.1:9480"
ORIGIN = f"http://{ADDRESS}/"
TOKEN = "a-token-for-the-page"
TRAINING = ("weir", "bench", "allreduce", "-b", "128K", "-e", "128K", "-n", 10**6)


@pytest.fixture
def browse(tmp_path):
    browsers = []

    def open_page(lab, node, fragment=""):
        browsers.append(Browser(lab, node, tmp_path))
        browsers[-1].call("Page.navigate", url=ORIGIN + fragment)
        return browsers[-1]

    yield open_page
    for browser in browsers:
        browser.close()


def test_the_controller_shows_a_running_fabric(planned, browse, tmp_path):
    fabric = leaf_spine({"resnet": (0, 1, 4, 5), "bert": (2, 3, 6, 7)}, uplink_rate="12Mbit")
    fabric["controller"] = {"management": {"listen": ADDRESS, "token": TOKEN}}
    lab = planned(fabric, "--loss", "0.2%")
    lab.start_job("resnet", *TRAINING, "--compute", "0")
    lab.start_job("bert", *TRAINING, "--compute", "40ms", "--slow", "2:6")
    page = browse(lab, "controller", "#token=wrong")
    page.wait_for("document.getElementById('state')?.textContent == 'The token is wrong'")
    assert not page.rows("jobs")
    page.value_of(f"document.getElementById('token').value = '{TOKEN}'")
    page.value_of("document.getElementById('login').requestSubmit()")

    def shows_the_straggler():
        return ["bert", "2", "h6", "slow compute"] in [
            row[:3] + row[4:] for row in page.rows("stragglers")
        ]

    def busy_jobs():
        rows = page.rows("jobs")
        return rows if all(row[4].endswith("%") for row in rows) else None

    wait_until(shows_the_straggler, "the straggler")
    jobs = wait_until(busy_jobs, "every tree's share")
    assert sorted(row[:3] for row in jobs if row[0]) == [
        ["bert", "4", "running"],
        ["resnet", "4", "running"],
    ]
    assert sum(int(row[4].rstrip("%")) for row in jobs) == pytest.approx(200, abs=len(jobs))
    assert all(re.fullmatch(r"\d+%", row[1]) for row in page.rows("links"))
    assert page.rows("memory")[0][:2] == ["leaf0", "16 MiB"]
    assert any("injected_loss" in row[1] for row in page.rows("drops"))
    assert page.value_of("document.querySelectorAll('#fabric g').length") == 12
    page.wait_for(
        "[...document.querySelectorAll('g.slow text')].some(name => name.textContent == 'h6')"
    )

    point = "new MouseEvent('mousemove', {bubbles: true})"
    page.value_of(f"document.querySelector('tr[data-tree]').dispatchEvent({point})")
    assert page.value_of("document.querySelectorAll('line.tree').length") >= 6
    page.save_picture(tmp_path / "page.png")

    lab.command("kill", "spine1")
    page.wait_for("document.querySelector('g.silent text')?.textContent == 'spine1'")
    assert page.value_of("document.querySelectorAll('line.down').length") == 4
    page.expect_only_requests_to(ORIGIN)


def test_a_switch_shows_names_as_text(up, browse, tmp_path):
    lab = up(star(1))
    config = {"version": 1, "name": "lone", "hugepages": "off"}
    config["ports"] = {"udp": {"socket": "127.0.0.1:4900"}}
    config["management"] = {"socket": str(tmp_path / "s"), "listen": ADDRESS}
    (tmp_path / "switch.json").write_text(json.dumps(config))
    switch = lab.start("exec", "h0", "--", "weir", "switch", "-c", tmp_path / "switch.json")
    switch.wait_for("ready")
    name = '<b id="x">&amp;</b><script>throw 1</script>'
    job = ["WEIR_SWITCH=127.0.0.1:4900", f"WEIR_JOB={name}", "WEIR_RANK=0", "WEIR_WORLD_SIZE=1"]
    lab.start("exec", "h0", "--", "env", *job, *TRAINING, "--compute", "10ms")

    page = browse(lab, "h0")
    expected = [[name, "1", "running", "lone", "100%"]]
    wait_until(lambda: [row[:5] for row in page.rows("jobs") or []] == expected, "the job")
    assert page.value_of("document.getElementById('x') === null")
    page.save_picture(tmp_path / "page.png")
    switch.stop()
    page.wait_for("document.getElementById('state').textContent.startsWith('No answer')")
    page.expect_only_requests_to(ORIGIN)
