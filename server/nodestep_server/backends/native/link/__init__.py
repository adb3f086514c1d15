"""The host's end of the link to a board, as docs/link.md specifies it."""
