"""Finding the first wrong node. docs/reference/verdicts.md describes the method."""
