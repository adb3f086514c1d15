"""Names and logs come from outside, and must stay text in a terminal."""


def printable(text: str) -> str:
    """Spells out control characters, so that none can move the cursor or break the line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
