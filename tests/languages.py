"""Made-up languages: Zipf's law, a bigram grammar, and words built from syllables."""

import random
from functools import cache
from itertools import accumulate

ALPHABETS = {
    "latin": ("tnsrldmkpbg", "eaiou"),
    "greek": ("τνσρλκπμδ", "αεοιη"),
    "cyrillic": ("тнсрлвкмдпб", "оеаиу"),
    "han": ("".join(map(chr, range(0x4E00, 0x4E00 + 900))), [""]),
}


def _zipf(count):
    return list(accumulate(1 / rank for rank in range(1, count + 1)))


@cache
def _words(name):
    (consonants, vowels), draw = ALPHABETS[name], random.Random(name)
    syllables = [consonant + vowel for consonant in consonants for vowel in vowels]
    draw.shuffle(syllables)
    weights = _zipf(len(syllables))
    made = (
        "".join(draw.choices(syllables, cum_weights=weights, k=draw.randint(1, 4)))
        for _ in range(20_000)
    )
    return sorted(dict.fromkeys(made), key=len)


def lines(name, count, seed=0):
    words, draw = _words(name), random.Random(seed)
    weights, ranks, found = _zipf(len(words)), range(len(words)), []
    for _ in range(count):
        line = draw.choices(ranks, cum_weights=weights, k=draw.randint(8, 20))
        for at in range(1, len(line)):
            if draw.random() < 0.5:  # one of three words that the one before favours
                line[at] = (line[at - 1] * 7 + draw.randrange(3)) % 200
        found.append(" ".join(words[rank] for rank in line))
    return found


def with_parts_of_speech(count, seed=0, parts=8, words=25):
    """Lines of words such as `3x17`. Each part of speech favours two that follow, and any word."""
    draw, weights, found = random.Random(seed), _zipf(words), []
    for _ in range(count):
        part, line = 0, []
        for _ in range(draw.randint(1, 12)):
            part = (
                draw.choices([3 * part + 1, part + 2, draw.randrange(parts)], [6, 3, 1])[0] % parts
            )
            line.append(f"{part}x{draw.choices(range(words), cum_weights=weights)[0]}")
        found.append(" ".join(line))
    return found


def gibberish(letters, count):
    draw = random.Random(0)
    return [
        " ".join(
            "".join(draw.choices(letters, k=draw.randint(3, 9))) for _ in range(draw.randint(8, 20))
        )
        for _ in range(count)
    ]
