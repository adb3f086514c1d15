"""Writes the tap's lines as the manual specifies them."""

import zlib
from base64 import b64encode


def tap_log(inputs, outputs, run=1, whole=True, rate=0, ticks=0):
    """`outputs` has a list for each node. `whole` may also be the nodes to print."""
    lines = [f"B {run:x} {rate:x}"]
    for node, values in enumerate([inputs, *outputs], -1):
        for position, value in enumerate(values):
            data, place = value.tobytes(), f"{run:x} {node + 1:x} {position:x}"
            if whole is True or node == -1 or node in whole:
                for at in range(0, len(data), 48):
                    text = b64encode(data[at : at + 48]).decode().rstrip("=")
                    lines.append(f"T {place} {at:x} {text}")
            lines.append(f"D {place} {len(data):x} {zlib.crc32(data):x} {ticks:x}")
    return "".join(f"@ns1 {line}*{zlib.crc32(f'@ns1 {line}'.encode()):08x}\n" for line in lines)
