"""The cache with fixed weights, from its definition: every count is a sum over the whole text."""

import math

SPANS = FAST, MEDIUM, SLOW = 100, 700, 8192
NGRAMS = [
    (1, FAST),
    (1, MEDIUM),
    (1, SLOW),
    (2, MEDIUM),
    (2, SLOW),
    (3, SLOW),
    (4, SLOW),
    (5, SLOW),
]
UNSEEN, CLASS_PRIOR = 0.1, 0.3


def open_probabilities(model, sentences, weights, classes):
    """Of each token, for a vocabulary of under 256 words. An OOV is `<unk>` the first time.

    `classes` maps each word to one of two classes, which are equally likely.
    """
    words = [word for word in model.vocabulary if word != "<s>"]
    unigrams = {word: model.prob(word) for word in words}
    shares = {("<s>" if word == "</s>" else word): p for word, p in unigrams.items()}
    means = {
        word: 0.1 * unigrams[word] + sum(p * model.prob(word, [v]) for v, p in shares.items())
        for word in words
    }
    text = []

    def listed(word):
        return word if word in unigrams else "<unk>"

    def counts(span, context=()):
        """Each word's faded count after the context."""
        found = {}
        for at in range(len(context), len(text)):
            if tuple(text[at - len(context) : at]) == context:
                found[text[at]] = found.get(text[at], 0) + math.exp((at - len(text)) / span)
        return found

    def by_counts(word, found):
        total = sum(found.values())
        return found.get(word, 0) / (total + UNSEEN), total / (total + UNSEEN)

    def by_class(word, span):
        members = [other for other in words if classes[other] == classes[word]]
        prior, found = unigrams[word] / sum(map(unigrams.get, members)), counts(span)
        total = sum(found.get(other, 0) for other in members)
        return (found.get(word, 0) + CLASS_PRIOR * prior) / (total + CLASS_PRIOR) / 2, 1

    for sentence in sentences:
        history = ["<s>"]
        for word in [*sentence.split(), "</s>"]:
            is_listed = word in unigrams or word not in text
            parts = [(model.prob(word, history), 1)]
            parts += [by_class(listed(word), span) for span in (FAST, MEDIUM)] + [(0, 0)] * 2
            parts = [(p * is_listed, mass) for p, mass in parts]
            for span in SPANS:
                weighted = {
                    other: count * model.prob(other, history[-1:]) / means[listed(other)]
                    for other, count in counts(span).items()
                }
                parts.append(by_counts(word, weighted))
            for n, span in NGRAMS:
                context = tuple(text[len(text) - n + 1 :])
                parts.append(by_counts(word, counts(span, context) if len(text) >= n else {}))
            pairs = list(zip(weights, parts, strict=True))
            yield sum(w * p for w, (p, _) in pairs) / sum(w * mass for w, (_, mass) in pairs)
            text.append(word)
            history.append(word)
