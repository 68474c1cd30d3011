"""INT-MD 2.1 and Telemetry Report 2.0, read bit by bit from the specifications' field tables.

It shares nothing with the switch's code, so the two check each other.
"""

from types import SimpleNamespace

SHIM = {"type": 4, "npt": 2, "_": 2, "length": 8, "saved": 16}
MD = {"version": 4, "d": 1, "e": 1, "m": 1, "reserved": 12, "hop_ml": 5, "remaining": 8}
MD |= {"bitmap": 16, "domain": 16, "domain_instructions": 16, "domain_flags": 16}
INSTRUCTIONS = [
    {"node": 32},
    {"ingress_port": 16, "egress_port": 16},
    {"latency_ns": 32},
    {"queue_id": 8, "queue_bytes": 24},
    {"ingress_ns": 64},
    {"egress_ns": 64},
    {"level2_ingress": 32, "level2_egress": 32},
    {"utilisation": 32},
    {"buffer_id": 8, "buffer_bytes": 24},
    *({f"reserved{bit}": 32} for bit in range(9, 15)),
    {"complement": 32},
]
REPORT_METADATA = [{}, *INSTRUCTIONS[1:15], {"queue_id": 8, "drop_reason": 8, "padding": 16}]
GROUP = {"version": 4, "hw_id": 6, "sequence": 22, "node": 32}
REPORT = {"rep_type": 4, "in_type": 4, "length": 8, "md_length": 8}
REPORT |= {"d": 1, "q": 1, "f": 1, "i": 1, "reserved": 4}
BODY = {"bits": 16, "domain": 16, "domain_bits": 16, "domain_status": 16}


def unpack(layout, data):
    """Returns the fields, and the bytes after them."""
    size = sum(layout.values()) // 8
    assert len(data) >= size
    bits = "".join(f"{byte:08b}" for byte in data[:size])
    fields = {}
    for name, width in layout.items():
        fields[name], bits = int(bits[:width], 2), bits[width:]
    return fields, data[size:]


def pack(layout, **fields):
    bits = "".join(f"{fields.get(name, 0):0{width}b}" for name, width in layout.items())
    return int(bits, 2).to_bytes(len(bits) // 8, "big")


def selected(table, bitmap):
    chosen = (part for bit, part in enumerate(table) if bitmap & 0x8000 >> bit)
    return {name: width for part in chosen for name, width in part.items()}


def decode_int(data):
    """From the shim on. `hops` are oldest first, and `rest` is what follows the stack."""
    fields, _ = unpack(SHIM | MD, data)
    assert (fields["type"], fields["version"], fields["reserved"]) == (1, 2, 0)
    end = 4 + 4 * fields["length"]
    assert end <= len(data)
    stack, hops = data[16:end], []
    while stack:
        hop, after = unpack(selected(INSTRUCTIONS, fields["bitmap"]), stack)
        assert len(stack) - len(after) == 4 * fields["hop_ml"]
        stack, hops = after, [hop, *hops]
    return SimpleNamespace(**fields, hops=hops, rest=data[end:])


def decode_report(datagram):
    """One with a single INT report about an IPv4 packet, which is `inner`."""
    group, rest = unpack(GROUP, datagram)
    header, rest = unpack(REPORT, rest)
    assert (group["version"], header["rep_type"], header["in_type"]) == (2, 1, 4)
    assert header["length"] == min(len(rest) / 4, 255)
    body, rest = unpack(BODY, rest)
    assert not body["bits"] & 0x8000
    hop, inner = unpack(selected(REPORT_METADATA, body["bits"]), rest)
    assert len(rest) - len(inner) == 4 * header["md_length"]
    return SimpleNamespace(**group, **header, hop={"node": group["node"]} | hop, inner=inner)
