"""The comparisons of tools/compare. Each module that has a COMPARISON is one, under its name."""
