"""Iterations that read the rows only through sums, so that one pass can serve many of them.

An iteration is a generator. It yields a function of some rows, and is sent that function's sum over
its training set, whether the rows are in memory, in files or on a cluster.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar

from betahat.core.arrays import slices
from betahat.core.coded import Coded
from betahat.core.threads import checkpoint
from betahat.sample.folds import Subset
from betahat.sample.rows import Block, Rows, add_up, dense_blocks

Result = TypeVar("Result")

# It gives a list of numbers and arrays, which are added up, and of lists, which are joined.
Question: TypeAlias = Callable[[Block], list[object]]
Iteration: TypeAlias = Generator[Question, list[Any], Result]
Answers: TypeAlias = list[list[object]]  # one to each question; empty for the sum over no rows

PIECE_VALUES = 2**19  # a piece stays in cache between the products that need it
RESPONSES_AT_ONCE = 2**14


class OnCodes(partial[list[object]]):
    """A question that takes `Coded` rows as they are, a whole block at once."""


class OnResponses(partial[list[object]]):
    """A question that reads no column."""


def ask(question: Question) -> Iteration[list[Any]]:
    """The iteration of one pass."""
    return (yield question)


def run(iteration: Iteration[Result], rows: Rows, subset: Subset | None = None) -> Result:
    return in_lockstep([iteration], rows, [subset])[0]


def in_lockstep(
    iterations: Sequence[Iteration[Result]], rows: Rows, subsets: Sequence[Subset | None]
) -> list[Result]:
    """The result of each iteration on its subset, in as many passes as the longest of them needs."""
    answers: dict[int, list[object]] = {i: [] for i in range(len(iterations))}
    results: dict[int, Result] = {}
    while True:
        checkpoint()
        questions = {}
        for i, answer in answers.items():
            try:
                questions[i] = iterations[i].send(answer) if answer else next(iterations[i])
            except StopIteration as end:
                results[i] = end.value
        if not questions:
            return [results[i] for i in range(len(iterations))]
        asked = partial(_answers, [(question, subsets[i]) for i, question in questions.items()])
        sums = rows.reduce(lambda blocks, asked=asked: _merged(map(asked, blocks)), _merged)  # type: ignore[misc]
        answers = dict(zip(questions, sums, strict=True))


def _answers(questions: list[tuple[Question, Subset | None]], block: Block) -> Answers:
    length, answers = max(1024, PIECE_VALUES // (block.X.shape[1] + 1)), []
    for question, subset in questions:
        members = None if subset is None else subset.among(block.members(subset.cells))
        count = len(block if members is None else members)
        takes_codes = isinstance(question, OnCodes) and isinstance(block.X, Coded)
        spans = slices(
            count,
            count if takes_codes else RESPONSES_AT_ONCE if isinstance(question, OnResponses) else length,
        )
        given = block.without_columns() if isinstance(question, OnResponses) else block
        pieces = (given.take(span if members is None else members[span]) for span in spans)
        answers.append(
            add_up(map(question, pieces if takes_codes else dense_blocks(pieces))) if count else []
        )
    return answers


def _merged(runs: Iterable[Answers]) -> Answers:
    total: Answers = []
    for sums in runs:
        if total:
            sums = [add_up((a, b)) if a and b else a or b for a, b in zip(total, sums, strict=True)]
        total = sums
    return total
