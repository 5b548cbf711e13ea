"""Each smoothing method from its textbook definition, with a whole distribution for each context.

Pruning changes no count, discount or denominator: what a pruned n-gram had joins the left-over.
Nothing here uses smoothgram.
"""

import math
from collections import Counter
from functools import cache

import plain
from plain import BEGIN, END, UNKNOWN

EPSILON = 3e-6


class Method:
    """`own` gives the seen words' shares of a context, and the rest goes by `lower`."""

    interpolated = True
    fixed = False  # the rest goes by `base`, not by the shorter context

    def __init__(self, lines, order, *, prune=(0,), vocab_size=0, **options):
        self.counts, self.prune = plain.count(lines, order, **options), prune
        self.successors = {}
        for length in range(1, order + 1):
            self.successors |= self.counts.successors(length)
        self.size = max(len(self.counts.words), vocab_size)
        self.known = {word for word in self.counts.words if self.is_kept((word,))}
        self.words = [*self.known, *range(vocab_size - len(self.known))]  # numbers are padding
        self.distribution, self.frequencies = cache(self.distribution), cache(self.frequencies)

    def is_kept(self, ngram):
        threshold = self.prune[min(len(ngram), len(self.prune)) - 1]
        return ngram in ((UNKNOWN,), (END,)) or not 0 < self.counts.raw[ngram] <= threshold

    def frequencies(self, length):
        rows = self.counts.successors(length).values()
        return Counter(times for row in rows for times in row.values())

    def base(self):
        return dict.fromkeys(self.words, 1 / len(self.words))

    def interpolates(self, length):
        return self.interpolated

    def distribution(self, context):
        lower = self.base() if self.fixed or not context else self.distribution(context[1:])
        if context not in self.successors:
            return lower
        shares = self.own(self.successors[context], len(context) + 1)
        own = {word: share for word, share in shares.items() if self.is_kept((*context, word))}
        rest = 1 - math.fsum(own.values())
        if self.interpolates(len(context) + 1):
            return {word: own.get(word, 0) + rest * lower[word] for word in self.words}
        room = math.fsum(lower[word] for word in self.words if word not in own)
        if not room:
            return {word: own.get(word, 0) / (1 - rest) for word in self.words}
        return {word: own.get(word, rest * lower[word] / room) for word in self.words}

    def prob(self, word, context):
        return self.distribution(context).get(word, 0.0)

    def probabilities(self, sentence):
        tokens = [word if word in self.known else UNKNOWN for word in sentence.split()]
        tokens = [BEGIN, *tokens, END] if self.counts.boundaries else tokens
        return [
            self.prob(tokens[at], tuple(tokens[max(0, at + 1 - self.counts.order) : at]))
            for at in range(self.counts.boundaries, len(tokens))
        ]


class Laplace(Method):
    fixed, alpha = True, 1

    def own(self, seen, length):
        total = sum(seen.values()) + self.alpha * self.size
        return {word: times / total for word, times in seen.items()}


class Lidstone(Laplace):
    alpha = 0.1


class SingleUnk(Method):
    fixed, interpolated = True, False

    def own(self, seen, length):
        total = sum(seen.values()) + len(seen) + 1
        return {word: (times + 1) / total for word, times in seen.items()}


class SingleUnkByFrequency(SingleUnk):
    def base(self):
        weights = {word: self.counts.raw[word,] or 1 for word in self.words}
        return {word: weight / sum(weights.values()) for word, weight in weights.items()}


def simple_good_turing(n, k=1.96):
    """({r: r*}, the unseen mass), by Gale and Sampson's six steps or else by an equal share."""
    rs, total = sorted(n), sum(r * size for r, size in n.items())
    slope = 0
    if n[1] and len(rs) >= 5:
        around = [0, *rs, 2 * rs[-1] - rs[-2]]
        xs = [math.log(r) for r in rs]
        ys = [math.log(2 * n[r] / (around[at + 2] - around[at])) for at, r in enumerate(rs)]
        centred = [x - sum(xs) / len(xs) for x in xs]
        slope = sum(x * y for x, y in zip(centred, ys, strict=True)) / sum(x * x for x in centred)
    if slope >= -1:
        share = 0.5 if n[1] == total else n[1] / total or 1 / (total + 1)
        return {r: r * (1 - share) for r in rs}, share
    stars, use_turing = {}, True
    for r in rs:
        x, y = (r + 1) * n[r + 1] / n[r], r * (1 + 1 / r) ** (slope + 1)
        deviation = math.sqrt((r + 1) ** 2 * n[r + 1] / n[r] ** 2 * (1 + n[r + 1] / n[r]))
        use_turing = use_turing and n[r + 1] and abs(x - y) > k * deviation
        stars[r] = x if use_turing else y
    scale = (total - n[1]) / sum(n[r] * stars[r] for r in rs)
    return {r: star * scale for r, star in stars.items()}, n[1] / total


class GoodTuring(Method):
    fixed, interpolated = True, False

    def own(self, seen, length):
        n = self.frequencies(length)
        stars, unseen_mass = simple_good_turing(n)
        unseen = unseen_mass * sum(r * size for r, size in n.items())
        if length > 1:
            n0 = len(self.successors[()]) ** length - n.total()
            unseen *= (self.size - len(seen)) / max(n0, 1)
        total = sum(stars[times] for times in seen.values()) + unseen
        return {word: stars[times] / total for word, times in seen.items()}


class Katz(Method):
    interpolated = False

    def ratio(self, c, length):
        n, k = self.frequencies(length), 7 if length > 1 else 0
        while k and not n[k + 1]:
            k -= 1
        if c > k or not n[1]:
            return 1
        a, g = (k + 1) * n[k + 1] / n[1], (c + 1) * n[c + 1] / (c * n[c])
        d = 1 if a == 1 or g > 1 else (g - a) / (1 - a)
        return d if EPSILON < d < 1 else 1

    def own(self, seen, length):
        kept = {word: self.ratio(times, length) * times for word, times in seen.items()}
        total = sum(seen.values())
        while sum(kept.values()) / total > 1 - EPSILON:
            total += 1
        return {word: value / total for word, value in kept.items()}


class WittenBell(Method):
    def interpolates(self, length):
        return self.interpolated and length > 1

    def own(self, seen, length):
        return {word: times / (sum(seen.values()) + len(seen)) for word, times in seen.items()}


class WittenBellBackoff(WittenBell):
    interpolated = False


class Absolute(Method):
    def own(self, seen, length):
        n = self.frequencies(length)
        discount = n[1] / (n[1] + 2 * n[2]) if n[1] and n[2] else 0.75
        return {word: (times - discount) / sum(seen.values()) for word, times in seen.items()}


class JelinekMercer(Method):
    def own(self, seen, length):
        weight = (0.9, 0.6, 0.3)[min(length, 3) - 1]
        return {word: weight * times / sum(seen.values()) for word, times in seen.items()}


class StupidBackoff(Method):
    interpolated = False

    def own(self, seen, length):
        return {word: times / sum(seen.values()) for word, times in seen.items()}

    def prob(self, word, context):
        if not context:  # <unk> inherits the share of pruned words
            return round(super().prob(word, ()), 14)
        seen = self.successors.get(context, {})
        if word in seen and self.is_kept((*context, word)):
            return seen[word] / sum(seen.values())
        return 0.4 * self.prob(word, context[1:])


# By `--smoothing`. Those of plain.py, mle and kneser-ney, have tests of their own.
METHODS = {
    "laplace": Laplace,
    "lidstone": Lidstone,
    "single-unk": SingleUnk,
    "single-unk:share=frequency": SingleUnkByFrequency,
    "good-turing": GoodTuring,
    "katz": Katz,
    "witten-bell": WittenBell,
    "witten-bell:interpolate=no": WittenBellBackoff,
    "absolute": Absolute,
    "jelinek-mercer:weight=0.9/0.6/0.3": JelinekMercer,
    "stupid-backoff": StupidBackoff,
}
