"""Bytes as C source."""


def as_numbers(data, spell="0x{:02x}".format):
    rows = (data[start : start + 12] for start in range(0, len(data), 12))
    return ",\n".join("  " + ", ".join(map(spell, row)) for row in rows) + "\n"


def as_c_array(data, name):
    """As `xxd -i` writes it."""
    length = f"unsigned int {name}_len = {len(data)};\n"
    return f"unsigned char {name}[] = {{\n{as_numbers(data)}}};\n{length}"
