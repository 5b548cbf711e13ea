"""Which components an ensemble has. A file carries its own, so these choices can change."""

from typing import Any, NamedTuple

from smoothgram.models.composite import require
from smoothgram.models.ensemble.chain import Chain
from smoothgram.models.ensemble.columns import WORD, Column
from smoothgram.text.word_index import SPECIAL_WORDS


class Classes(NamedTuple):
    """How to cluster. Clusterings that differ more gain more when they are mixed."""

    size: int
    rare: int  # words that occur no more often are grouped by their ending
    ending: int  # in characters


# The classes, the chain that predicts the class, and the chain that predicts the word in it.
# w1 is the last word, c1 its class, and c0 the class of the word to predict. Two chains skip the
# nearest words, which the others cover. A greedy search on validation text chose these.
_COMPONENTS = (
    (Classes(80, 6, 2), "c1 w1 c2 w2 c3", "c0 c1 w1 c2 w2"),
    (Classes(150, 0, 2), "c1 c2 c3 c4", "c0 c1 c2 c3"),
    (Classes(300, 2, 3), "c1 c2 c3 c4", "c0 c2 w2"),
    (Classes(400, 15, 3), "c1 w1 c2 w2 c3", "c0 c1 w1 c2 w2"),
    (Classes(1000, 4, 2), "c1 c2 c3", "c0 w3"),
)


class Component(NamedTuple):
    """p(word | context) from one chain, or p(class | context) p(word | class, context) from two."""

    name: str
    chains: tuple[Chain, ...]
    # Its experts, which the gate weighs apart. Each gives, for each chain, how many columns count.
    depths: tuple[tuple[int, ...], ...]


class Design(NamedTuple):
    """Its components come beside the word n-gram model, which is the first expert."""

    class_sizes: tuple[int, ...]  # of each clustering
    components: tuple[Component, ...]

    @property
    def chains(self) -> list[Chain]:
        return list(dict.fromkeys(chain for part in self.components for chain in part.chains))

    @property
    def experts(self) -> int:
        return 1 + sum(len(part.depths) for part in self.components)

    @classmethod
    def from_json(cls, stored: Any, order: int, words: int) -> "Design":
        """From what `json` makes of these tuples. ValueError unless all indices are in range."""
        sizes = tuple(_within(size, SPECIAL_WORDS + 1, words) for size in stored[0])

        def column(distance: Any, clustering: Any) -> Column:
            return Column(
                _within(distance, 0, order - 1), _within(clustering, WORD, len(sizes) - 1)
            )

        def chain(target: Any, context: Any) -> Chain:
            require(context)
            return Chain(column(0, target).clustering, tuple(column(*pair) for pair in context))

        def component(name: Any, stored_chains: Any, stored_depths: Any) -> Component:
            chains = tuple(chain(*pair) for pair in stored_chains)
            require(chains and stored_depths and isinstance(name, str) and name.isprintable())
            depths = (
                tuple(_within(n, 0, len(its.context)) for n, its in zip(row, chains, strict=True))
                for row in stored_depths
            )
            return Component(name, chains, tuple(depths))

        return cls(sizes, tuple(component(*fields) for fields in stored[1]))


def _within(value: Any, least: int, most: int) -> int:
    require(type(value) is int and least <= value <= most)
    return value


def classes_for(words: int) -> list[Classes]:
    """A small vocabulary gets fewer classes: from a sixth to a half as many as it has words."""
    most = (SPECIAL_WORDS + max(1, (words - SPECIAL_WORDS) * n // 12) for n in range(2, 7))
    return [
        classes._replace(size=min(classes.size, limit))
        for (classes, _, _), limit in zip(_COMPONENTS, most, strict=True)
    ]


def design_for(order: int, words: int) -> Design:
    """For a word model of this order, which is at least 2. No component sees further back."""
    sizes, components = [classes.size for classes in classes_for(words)], []
    for at, (_, of_class, of_word) in enumerate(_COMPONENTS):
        contexts = _columns(of_class, at, order), _columns(of_word, at, order)
        deepest, deepest_within = map(len, contexts)
        depths = {(deepest, deepest_within), (min(2, deepest), deepest_within)}
        depths |= {(deepest, min(n, deepest_within)) for n in (1, 2)}
        chains = Chain(at, contexts[0]), Chain(WORD, contexts[1])
        components.append(Component(f"{sizes[at]} classes", chains, tuple(sorted(depths))))
    return Design(tuple(sizes), tuple(components))


def _columns(names: str, clustering: int, order: int) -> tuple[Column, ...]:
    columns = (
        Column(int(name[1]), clustering if name[0] == "c" else WORD) for name in names.split()
    )
    return tuple(column for column in columns if column.distance < order)
