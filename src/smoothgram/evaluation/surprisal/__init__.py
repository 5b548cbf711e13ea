"""A table of sentences in, and a row for each of their words out."""
