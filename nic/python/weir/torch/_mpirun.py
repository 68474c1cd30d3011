"""What PyTorch's env:// needs, from what mpirun sets."""

import zlib
from collections.abc import Mapping

_TORCH_NAMES = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
_OPEN_MPI_NAMES = tuple(
    f"OMPI_COMM_WORLD_{name}" for name in ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE")
)
_MPICH_NAMES = ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS")
_PORTS = range(20000, 30000)  # Below those that the kernel hands out.


def torch_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Only variables that are unset, and none if another launcher has numbered the ranks."""
    if "RANK" in environment:
        return {}
    for names in (_OPEN_MPI_NAMES, _MPICH_NAMES):
        if all(name in environment for name in names):
            found = dict(zip(_TORCH_NAMES, (environment[name] for name in names), strict=True))
            # On several hosts, nothing says where rank 0 is.
            if found["LOCAL_WORLD_SIZE"] == found["WORLD_SIZE"]:
                found["MASTER_ADDR"] = "127.0.0.1"
            job = zlib.crc32(environment.get("PMIX_NAMESPACE", "").encode())
            found["MASTER_PORT"] = str(_PORTS[job % len(_PORTS)])
            return {name: value for name, value in found.items() if name not in environment}
    return {}
