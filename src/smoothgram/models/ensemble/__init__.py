"""A mixture of word and class models, whose weights a small network sets from the context."""
