"""Jobs of ranks/paced_rank.c in a lab."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.comparisons.commands import BUILD, TOP, output_of
from tools.comparisons.lab import Lab


@dataclass(frozen=True)
class PacedRank:
    program: Path

    def times(self, lab: Lab, job: str, size: int, seconds: float, skew_ms: int = 0) -> list[float]:
        """The start, and the end of each allreduce of `size` bytes, on the monotonic clock."""
        return [float(word) for word in lab.run(job, self.program, size, seconds, skew_ms).split()]


@contextmanager
def paced_rank() -> Iterator[PacedRank]:
    source = Path(__file__).with_name("ranks") / "paced_rank.c"
    library = ["-I", TOP / "nic/include", "-L", BUILD / "nic", f"-Wl,-rpath,{BUILD / 'nic'}"]
    with TemporaryDirectory() as folder:
        program = Path(folder) / source.stem
        output_of("cc", "-O2", source, "-o", program, *library, "-lweir")
        yield PacedRank(program)
