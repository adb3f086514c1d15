"""The files that make up a model, as both ends read them."""
