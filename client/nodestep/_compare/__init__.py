"""Finding the first wrong node. docs/guide/wrong-on-my-board.md describes the method."""
