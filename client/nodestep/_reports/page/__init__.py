"""One HTML file that needs nothing else.

Python works out every number and its text, as a View. report.js only draws views, and puts text
into the page as text alone.
"""

from __future__ import annotations

import base64
import hashlib
import html
import json
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from importlib import resources
from typing import Any

from nodestep._reports.page.view import View
from nodestep_proto import VERSION
from nodestep_proto.support.text import printable

_SCRIPTS = ("dom.js", "charts.js", "report.js")

_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="generator" content="nodestep {version}">
<title>{title}</title>
<style>{style}</style>
</head>
<body>
<noscript>This report draws itself with JavaScript.</noscript>
<script id="data" type="application/json">{data}</script>
<script>{script}</script>
</body>
</html>
"""


def render_page(command: str, views: Sequence[View]) -> str:
    style, script = _asset("report.css"), "".join(map(_asset, _SCRIPTS))
    data = json.dumps(
        _plain({"command": command, "views": views}), separators=(",", ":"), allow_nan=False
    )
    return _PAGE.format(
        # The browser runs only our script, and fetches nothing.
        policy=f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}",
        version=VERSION,
        title=html.escape(printable(f"{views[0].title} - nodestep {command}")),
        style=style,
        # No name can end the element that holds the data.
        data=data.replace("<", "\\u003c"),
        script=script,
    )


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, float):
        return float(f"{value:.7g}")
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, dict):
        return {_plain(key): _plain(each) for key, each in value.items()}
    if is_dataclass(value):
        return {each.name: _plain(getattr(value, each.name)) for each in fields(value)}
    return value


def _asset(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
