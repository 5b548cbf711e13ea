"""CTC prefix beam search: from a recogniser's logits and a language model to text."""
