"""A mixture of word, class and skip models, whose weights a small network sets from the context."""
