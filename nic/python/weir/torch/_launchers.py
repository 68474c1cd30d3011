"""What PyTorch's env:// needs, from what mpirun or srun sets."""

import os
import re
import zlib
from collections.abc import Callable, Mapping
from typing import Any

Variables = Mapping[str, str]

_TORCH_NAMES = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
_OPEN_MPI_NAMES = tuple(
    f"OMPI_COMM_WORLD_{name}" for name in ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE")
)
_MPICH_NAMES = ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS")
_PORTS = range(20000, 30000)  # Below those that the kernel hands out.


def torch_variables(environment: Variables) -> dict[str, str]:
    """Only variables that are unset, and none if another launcher has numbered the ranks."""
    if "RANK" in environment:
        return {}
    # Inside an allocation, mpirun's ranks inherit the Slurm variables of its daemons.
    found = _of_mpirun(environment) or _of_srun(environment)
    return {name: value for name, value in found.items() if name not in environment}


def set_variables(handlers: dict[str, Callable[..., Any]]) -> None:
    """`handlers` is PyTorch's table of ways to meet.

    A Slurm step of one task is often a shell, or a script that starts ranks of its own. It counts
    as a rank only once PyTorch looks for one in the environment.
    """
    if _of_mpirun(os.environ) or _of_srun(os.environ).get("WORLD_SIZE") != "1":
        os.environ.update(torch_variables(os.environ))
        return
    from_environment = handlers["env"]

    def meet(url: str, **options: Any) -> Any:
        if "rank=" not in url:
            os.environ.update(torch_variables(os.environ))
        return from_environment(url, **options)

    handlers["env"] = meet


def _of_mpirun(environment: Variables) -> dict[str, str]:
    for names in (_OPEN_MPI_NAMES, _MPICH_NAMES):
        if all(name in environment for name in names):
            found = dict(zip(_TORCH_NAMES, (environment[name] for name in names), strict=True))
            # On several hosts, nothing says where rank 0 is.
            if found["LOCAL_WORLD_SIZE"] == found["WORLD_SIZE"]:
                found["MASTER_ADDR"] = "127.0.0.1"
            return found | {"MASTER_PORT": _port_of(environment.get("PMIX_NAMESPACE", ""))}
    return {}


def _of_srun(environment: Variables) -> dict[str, str]:
    """A batch script has a rank too, but is no step and so lacks the step's variables."""
    try:
        tasks = _tasks_by_node(environment["SLURM_STEP_TASKS_PER_NODE"])
        nodes = environment["SLURM_STEP_NODELIST"]
        return {
            "RANK": environment["SLURM_PROCID"],
            "WORLD_SIZE": str(sum(tasks)),
            "LOCAL_RANK": environment["SLURM_LOCALID"],
            "LOCAL_WORLD_SIZE": str(tasks[int(environment["SLURM_NODEID"])]),
            "MASTER_ADDR": "127.0.0.1" if len(tasks) == 1 else _first_node(nodes),
            "MASTER_PORT": _port_of("{SLURM_JOB_ID}.{SLURM_STEP_ID}".format_map(environment)),
        }
    except LookupError:
        return {}


def _tasks_by_node(text: str) -> list[int]:
    """Reads a list such as 2(x3),1."""
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", text)
    return [int(tasks) for tasks, nodes in runs for _ in range(int(nodes or 1))]


def _first_node(nodes: str) -> str:
    """Reads a list such as rack[1-2]n[07,09-12],login."""
    return re.sub(r"\[(\d+)[^]]*\]", r"\1", nodes).partition(",")[0]


def _port_of(job: str) -> str:
    return str(_PORTS[zlib.crc32(job.encode()) % len(_PORTS)])
