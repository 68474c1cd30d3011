"""The released commits of commits.txt, with their files, libraries and recordings."""

import functools
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Release:
    commit: str

    def __str__(self):
        return self.commit[:7]

    @functools.cached_property
    def folder(self):
        command = [HERE / "build", self.commit]
        return Path(subprocess.check_output(command, text=True).strip())

    @property
    def source(self):
        return self.folder / "source"

    @property
    def library(self):
        """The variables that make a program compile against this release, or run on it."""
        lib = self.folder / "lib"
        return {"LD_LIBRARY_PATH": lib, "PKG_CONFIG_PATH": lib / "pkgconfig"}

    def recording_path(self, name):
        return HERE / "recorded" / str(self) / f"{name}.json"

    def recording(self, name):
        return json.loads(self.recording_path(name).read_text())


RELEASES = [Release(commit) for commit in (HERE / "commits.txt").read_text().split()]


def differences(released, today, where=""):
    """Lists what today's data has lost or changed. New keys and list items at the end are fine."""
    if released == {}:
        return []
    if isinstance(released, list) and isinstance(today, list):
        released, today = dict(enumerate(released)), dict(enumerate(today))
    if not (isinstance(released, dict) and isinstance(today, dict)):
        return [] if released == today else [f"{where}: was {released!r}, is {today!r}"]
    found = []
    for key, value in released.items():
        inner = f"{where}[{key!r}]"
        found += differences(value, today[key], inner) if key in today else [f"{inner} is gone"]
    return found


def assert_kept(released, today):
    assert released, "there is nothing to compare with"
    found = differences(released, today)
    assert not found, "\n".join(found)
