"""An ensemble's components, with dictionaries. Nothing here uses smoothgram.

A column is (distance, classes), where `classes` maps each word to its class, or is None.
"""

from collections import Counter, defaultdict

import plain
from plain import BEGIN, END


def context_of(columns, tokens, at):
    """The columns' values for `tokens[at]`, up to the first `<s>` or the start of a stream."""
    values = []
    for distance, classes in columns:
        if distance > at and tokens[0] != BEGIN:
            break
        word = tokens[max(at - distance, 0)]
        if word == END:  # as the class of the word to predict, which leaves no choice
            break
        values.append(classes[word] if classes and word != BEGIN else word)
        if word == BEGIN:
            break
    return tuple(values)


class Chain:
    """Kneser-Ney for `target`'s value after `columns`, the last of which is dropped first."""

    def __init__(self, streams, words, target, columns, least_count):
        self.words, self.columns, self.least_count = words, columns, least_count
        self.value = (lambda word: target[word]) if target else (lambda word: word)
        self.raw, deeper = defaultdict(Counter), defaultdict(set)
        for tokens in streams:
            for at in range(tokens[0] == BEGIN, len(tokens)):
                context, value = context_of(columns, tokens, at), self.value(tokens[at])
                for depth in range(len(context) + 1):
                    self.raw[context[:depth]][value] += 1
                    deeper[context[:depth], value].add(context[depth : depth + 1])
        self.adjusted = {
            context: row
            if len(context) == len(columns) or context[-1:] == (BEGIN,)
            else Counter({value: len(deeper[context, value]) for value in row})
            for context, row in self.raw.items()
        }
        self.discounts = [
            plain.discounts_from(
                n for its, row in self.adjusted.items() if len(its) == depth for n in row.values()
            )
            for depth in range(len(columns) + 1)
        ]

    def probability(self, tokens, at, depth):
        """Of the value of `tokens[at]`, after the first `depth` columns."""
        word, (distance, classes) = tokens[at], self.columns[0]
        if distance == 0:  # uniform within the word's class, with no unigrams
            first, probability = 1, 1 / sum(classes[w] == classes[word] for w in self.words)
        else:
            alike = sum(self.value(other) == self.value(word) for other in self.words)
            first, probability = 0, alike / len(self.words)
        context = context_of(self.columns[:depth], tokens, at)
        for length in range(first, len(context) + 1):
            if self.raw[context[:length]].total() < self.least_count:
                break
            row, discounts = self.adjusted[context[:length]], [0, *self.discounts[length]]
            count = row[self.value(word)]
            mass = sum(discounts[min(n, 3)] for n in row.values())
            probability = (count - discounts[min(count, 3)] + mass * probability) / row.total()
        return probability
