"""Helpers for the text of messages and reports."""


def printable(text: str) -> str:
    """Spells out control characters, so that none can move the cursor or break the line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def plural(count: int, noun: str, ending: str = "s") -> str:
    """The noun in the form that goes with `count`."""
    return noun if count == 1 else noun + ending


def counted(count: int, noun: str, ending: str = "s") -> str:
    """Such as "1 node" and "1,024 nodes"."""
    return f"{count:,} {plural(count, noun, ending)}"
