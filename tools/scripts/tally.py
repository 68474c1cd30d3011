"""Sums up the folders that the suites of tools/check left, and sets its exit status."""

import os
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree


@dataclass
class Outcome:
    seconds: int
    passed: int = 0
    failures: list[str] = field(default_factory=list)
    skips: list[str] = field(default_factory=list)

    def add(self, case: ElementTree.Element) -> None:
        name = ".".join(filter(None, [case.get("classname"), case.get("name")]))
        skipped = case.find("skipped")
        if case.find("failure") is not None or case.find("error") is not None:
            self.failures.append(name)
        elif skipped is not None:
            self.skips.append(skipped.get("message") or name)
        elif case.get("status") == "notrun":
            self.skips.append(f"{name} is disabled")
        else:
            self.passed += 1


def read_outcome(folder: Path) -> Outcome:
    status, seconds = map(int, (folder / "outcome").read_text().split())
    outcome = Outcome(seconds)
    for report in sorted(folder.glob("*.xml")):
        try:
            for case in ElementTree.parse(report).iter("testcase"):
                outcome.add(case)
        except ElementTree.ParseError:
            outcome.failures.append(f"{report.name} is cut short")
    if (folder / "skipped").exists():
        outcome.skips.append((folder / "skipped").read_text().strip())
    # A failed build or a crash leaves no report.
    if status != 0 and not outcome.failures:
        outcome.failures.append(f"the suite ended with status {status}")
    if not (outcome.passed or outcome.failures or outcome.skips):
        outcome.failures.append("the suite ran no test")
    if os.environ.get("CI") == "true":
        outcome.failures += [f"CI allows no skip: {reason}" for reason in outcome.skips]
        outcome.skips = []
    return outcome


def main() -> int:
    outcomes = {Path(folder).name: read_outcome(Path(folder)) for folder in sys.argv[1:]}
    print(f"\n{'suite':10}{'passed':>8}{'failed':>8}{'skipped':>9}{'seconds':>9}")
    for name, outcome in outcomes.items():
        counts = f"{outcome.passed:8}{len(outcome.failures):8}{len(outcome.skips):9}"
        print(f"{name:10}{counts}{outcome.seconds:9}")
        for label, lines in (("failed", outcome.failures), ("skipped", outcome.skips)):
            for line, times in Counter(lines).items():
                print(f"  {label}: {line}" + (f" ({times} tests)" if times > 1 else ""))
    passed = sum(outcome.passed for outcome in outcomes.values())
    failed = sum(len(outcome.failures) for outcome in outcomes.values())
    skipped = sum(len(outcome.skips) for outcome in outcomes.values())
    print(f"\n{passed} passed, {failed} failed" + (f", {skipped} skipped" if skipped else ""))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
