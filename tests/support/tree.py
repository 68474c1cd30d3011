"""Where things are in the checkout and its build."""

from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
BUILD = TOP / "build"
WEIR = BUILD / "tools/weir/weir"
