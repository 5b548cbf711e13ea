"""Give each row of a `RowBuilder` a value of its prefix or its suffix, in bounded memory."""

from collections.abc import Callable

import numpy as np

from smoothgram.rows.buckets import Buckets, Partitioned
from smoothgram.rows.builder import RowBuilder
from smoothgram.rows.joining import MAX_BUCKETS, Joined
from smoothgram.rows.keys import ROWS_A_RUN
from smoothgram.rows.storage import Stored
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.threads import ordered_map, run_all, slices

PREFIX, SUFFIX = slice(0, -1), slice(1, None)  # of an n-gram's words


def linked_values(
    builder: RowBuilder,
    order: int,
    part: slice,
    lower_values: Callable[[slice], Array],
    is_wanted: Callable[[slice], Array],
) -> Stored:
    """A uint32 column, with what `lower_values` has for each wanted row's PREFIX or SUFFIX.

    Both functions take a run of rows. A row that is not wanted gets 0. The order must have keys.
    Each row asks the order below in a join, and the answers are partitioned back by row.
    """
    keys, packing, threads = builder.orders[order - 1].keys, builder.packing, builder.threads
    join = builder.join_to(order - 1, len(keys))
    questions = join.buckets(packing.limbs(order - 1) + 1)
    step = max(ROWS_A_RUN, len(keys) // MAX_BUCKETS + 1)
    answers = Buckets(np.arange(step, len(keys), step)[:, None], 2, builder.storage, 1)
    column = builder.storage.column(np.uint32, len(keys))

    def ask(rows: slice) -> Partitioned:
        wanted = np.flatnonzero(is_wanted(rows))
        columns = packing.pack(packing.unpack(keys[rows][wanted], order)[part], spare_rows=1)
        columns[-1] = rows.start + wanted
        return questions.partition(columns)

    def answer(joined: Joined) -> None:
        records, rows = joined.sides[0]
        answers.add(answers.partition(np.stack([records[:, -1], lower_values(joined.rows)[rows]])))

    def store(rows: slice) -> None:
        values = np.zeros(rows.stop - rows.start, np.uint32)
        for chunk in answers.chunks(rows.start // step):
            values[chunk[:, 0] - rows.start] = chunk[:, 1]
        column[rows] = values

    for batch in ordered_map(ask, slices(len(keys), ROWS_A_RUN), threads):
        questions.add(batch)
    join.run([questions], answer)
    answers.seal()
    run_all(store, slices(len(keys), step), threads)
    return column
