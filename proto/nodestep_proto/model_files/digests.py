"""How a model is recognised, whatever its files are called."""

import hashlib
from collections.abc import Sequence


def model_digest(contents: Sequence[bytes]) -> bytes:
    """SHA-256 of a single file; for several, SHA-256 of their digests in order."""
    digests = [hashlib.sha256(content).digest() for content in contents]
    return digests[0] if len(digests) == 1 else hashlib.sha256(b"".join(digests)).digest()
