"""A cache over any model: it counts the document as it reads, and mixes those counts in."""
