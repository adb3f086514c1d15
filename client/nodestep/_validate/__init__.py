"""A model's final outputs over a data set."""
