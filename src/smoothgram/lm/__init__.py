"""The interface of a language model, and batch scoring and sampling over it."""
