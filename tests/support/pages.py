"""What an HTML report says, without a browser."""

import json
import re


def first_view(path):
    """The fields of a `View`, as the page's script gets them."""
    data = re.search(r'<script id="data"[^>]*>(.*?)</script>', path.read_text(encoding="utf-8"))
    return json.loads(data[1])["views"][0]
