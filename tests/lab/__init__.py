"""Fabrics in network namespaces. They need root."""
