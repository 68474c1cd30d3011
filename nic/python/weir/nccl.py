"""Prints the path of the NCCL plugin in this package: `python -m weir.nccl`."""

from importlib.metadata import PackageNotFoundError, files

PLUGIN = "libnccl-net-weir.so"


def main() -> None:
    try:
        print(next(file for file in files("weir") or [] if file.name == PLUGIN).locate())
    except (PackageNotFoundError, StopIteration):
        raise SystemExit(f"pip did not install this package; {PLUGIN} is beside libweir") from None


if __name__ == "__main__":
    main()
