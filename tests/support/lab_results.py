"""Results without what says who ran what, so that a lab's can be held against one target's."""

import json

# On Linux, a kernel's first call takes more stack than later ones, so that is left out too.
_KEYS = ("target", "stack_bytes")
_SENTENCES = ("wrong samples: ", "found on ", "Samples: ", "The deepest stack")


def anonymous(result):
    """`result` is a Validation, a Comparison or a Sweep, or a command's JSON."""

    def strip(value):
        if isinstance(value, dict):
            return {key: strip(each) for key, each in value.items() if key not in _KEYS}
        if isinstance(value, list):
            return [strip(each) for each in value if not str(each).startswith(_SENTENCES)]
        return value

    return strip(json.loads(result if isinstance(result, str) else result.json()))
