"""Arrays as they are pasted from Python: numpy's, torch's and TensorFlow's."""

from __future__ import annotations

import re

_OPENING = re.compile(
    r"(?:<tf\.Tensor:[^<>]{0,200}numpy=\s*)?\b(?:[a-z]{1,9}\.){0,2}"
    r"(?:array|asarray|constant|tensor)\(\s*(?=\[)",
    re.IGNORECASE,
)
# As in `, dtype=float32)`, `, shape=(1, 4))` and `, grad_fn=<AddBackward0>)`.
_CLOSING = re.compile(r"(?<=\])(?:\s*,\s*[A-Za-z_](?:[^][()]|\([^][()]*\)){0,400}|\s*)\)>?")
_LABEL = re.compile(r"^[ \t]*(?:[A-Za-z_][\w.]*[ \t]*=|Out\[\d+\]:)\s*(?=\[)", re.MULTILINE)


def has_lists(text: str) -> bool:
    return bool(_OPENING.search(text) or _LABEL.search(text))


def bare_lists(text: str) -> str:
    """Removes calls and labels around the lists, without changing line numbers."""
    text, calls = _OPENING.subn(_line_breaks, text)
    if calls:
        text = _CLOSING.sub(_line_breaks, text)
    # A line such as `shape = [1, 4]` is a title if more text follows it.
    label = _LABEL.search(text)
    if label and _is_one_list(text[label.end() :]):
        return text[: label.start()] + _line_breaks(label) + text[label.end() :]
    return text


def _line_breaks(match: re.Match[str]) -> str:
    return re.sub(r"[^\r\n]", "", match[0])


def _is_one_list(text: str) -> bool:
    depth = 0
    for bracket in re.finditer(r"[][]", text):
        depth += 1 if bracket[0] == "[" else -1
        if depth == 0:
            return not text[bracket.end() :].strip()
    return False
