"""Takes the token out of a target's URL, so that no report, file or message can repeat it."""

from __future__ import annotations

from urllib.parse import unquote


class UrlWithToken(str):
    """Its text is the URL without the token, which only the connection reads."""

    token: str


def hide_token(target: str) -> str:
    """Call it wherever a target comes in from the user."""
    address, _, query = target.partition("?")
    options = query.split("&")
    tokens = [each for each in options if each.startswith("token=")]
    if not tokens:
        return target
    others = "&".join(each for each in options if each not in tokens)
    url = UrlWithToken(f"{address}?{others}" if others else address)
    url.token = unquote(tokens[-1].removeprefix("token="))
    return url
