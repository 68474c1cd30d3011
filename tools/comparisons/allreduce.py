"""The sums that comparisons time."""

from dataclasses import dataclass

from tools.comparisons.driven import Ranks

KIB = 1 << 10
MIB = 1 << 20


@dataclass(frozen=True)
class Workload:
    """A sum of f32."""

    ranks: int
    size: int  # Bytes.
    calls: int  # In one run.

    def __str__(self) -> str:
        size = f"{self.size // MIB} MiB" if self.size >= MIB else f"{self.size // KIB} KiB"
        return f"{size}, {self.ranks} ranks"

    def bytes_per_second(self, ranks: Ranks, *work: str) -> float:
        """Times one run. `work` is what the ranks need to know besides the size."""
        return self.size / ranks.time(*work, self.size, calls=self.calls).seconds

    def gigabytes(self, ranks: Ranks, *work: str) -> float:
        return self.bytes_per_second(ranks, *work) / 1e9

    def megabits(self, ranks: Ranks, *work: str) -> float:
        return 8e-6 * self.bytes_per_second(ranks, *work)

    def microseconds(self, ranks: Ranks, *work: str) -> float:
        return 1e6 * self.size / self.bytes_per_second(ranks, *work)
