"""The host's end of the link to a board, as docs/internals/link.md specifies it."""
