"""The average over the k nearest neighbours (ESL 2.8), for every k in one walk down each list.

A site votes with its weight, and k counts weight. The sites tied at the k-th distance share what is left
of k. A site outside the training set has weight zero, so one set of lists serves every fold.
"""

from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Indices, Mask, Matrix, Vector
from betahat.core.compile import kernel
from betahat.solvers.neighbours.search import Lists

TIED_VOTES = 1e-12


class Neighbourhoods(NamedTuple):
    """Who votes, for each query (rows) and each k (columns, largest first).

    In the query's list, sites before `first` vote in full, and those from there to `last` by `fraction`.
    """

    lists: Lists
    starts: Indices
    slack: Vector
    first: Indices
    last: Indices
    fraction: Matrix
    ran_out: Mask  # the queries whose list was too short, for which the rest means nothing

    @classmethod
    def of(
        cls, lists: Lists, queries: Indices, weights: Vector, counts: Vector, withheld: Vector
    ) -> "Neighbourhoods":
        """`withheld` is weight to ignore at each query's own site, which leaves one row out."""
        edges = _edges(lists, queries, weights, counts, withheld)
        return cls(lists, lists.starts[queries], lists.slack[queries], *edges)

    def tally(self, values: Matrix, by_distance: bool = False) -> Matrix:
        """The voters' sums of `values`, times their distances if asked: queries x k x columns."""
        return _tally(self, values, by_distance)

    def own_fraction(self) -> Matrix:
        """How much of its weight the nearest site votes with."""
        return np.where(self.first > self.starts[:, None], 1.0, self.fraction)

    def fractions(self, n_sites: int) -> Matrix:
        """How much of its weight each site votes with, at the first k: queries x sites."""
        result, sites = np.zeros((len(self.starts), n_sites)), self.lists.sites
        edges = zip(result, self.starts, self.first[:, 0], self.last[:, 0], self.fraction[:, 0], strict=True)
        for row, start, first, last, fraction in edges:
            row[sites[start:first]], row[sites[first:last]] = 1.0, fraction
        return result


@kernel
def _edges(
    lists: Lists, queries: Indices, weights: Vector, counts: Vector, withheld: Vector
) -> tuple[Indices, Indices, Matrix, Mask]:
    starts, sites, distances, reach, slack, relative_slack = lists
    shape = (len(queries), len(counts))
    firsts, lasts, fraction = np.empty(shape, np.intp), np.empty(shape, np.intp), np.ones(shape)
    ran_out = np.empty(len(queries), np.bool_)
    for i, query in enumerate(queries):
        point, last, nearer, tied = len(counts) - 1, starts[query], 0.0, -withheld[i]
        while point >= 0 and last < starts[query + 1]:
            first, edge = last, distances[last] * (1 + relative_slack) + slack[query]
            if weights[sites[first]] == 0:
                last += 1
                continue
            if edge >= reach[query] and reach[query] < np.inf:
                break
            while last < starts[query + 1] and not distances[last] > edge:
                tied += weights[sites[last]]
                last += 1
            while point >= 0 and nearer + tied >= counts[point] * (1 - TIED_VOTES):
                firsts[i, point], lasts[i, point] = first, last
                fraction[i, point] = (counts[point] - nearer) / tied
                point -= 1
            nearer, tied = nearer + tied, 0.0
        ran_out[i] = point >= 0 and reach[query] < np.inf
        for rest in range(point + 1):  # k exceeds the weight of the whole list, all of which votes
            firsts[i, rest], lasts[i, rest] = last, last
    return firsts, lasts, fraction, ran_out


@kernel
def _tally(near: Neighbourhoods, values: Matrix, by_distance: bool) -> Matrix:
    lists, starts, _, firsts, lasts, fraction, _ = near
    sites, distances = lists.sites, lists.distances
    (n_queries, n_points), n_columns = firsts.shape, values.shape[1]
    sums = np.empty((n_queries, n_points, n_columns))
    for i in range(n_queries):
        for column in range(n_columns):
            place, nearer, tied = starts[i], 0.0, 0.0
            for point in range(n_points - 1, -1, -1):
                if place <= firsts[i, point]:
                    nearer, tied = nearer + tied, 0.0
                    while place < lasts[i, point]:
                        value = values[sites[place], column] * (distances[place] if by_distance else 1.0)
                        if place < firsts[i, point]:
                            nearer += value
                        else:
                            tied += value
                        place += 1
                sums[i, point, column] = nearer + fraction[i, point] * tied
    return sums


@kernel
def to_probabilities(
    votes: Matrix, distances: Matrix, slack: Vector, prior: Matrix, prior_votes: float
) -> None:
    """Add the prior's votes, and keep the winner of the neighbours' own vote ahead.

    Of classes tied for the lead, the winner is the nearest in total, or else the commonest. A class that the
    prior lifts above it changes places with it, and one level with it stays behind by a rounding error.
    `votes` and `distances` are queries x k x classes. `slack` and `prior` have a row for each query.
    """
    n_queries, n_points, n_classes = votes.shape
    for i in range(n_queries):
        for point in range(n_points):
            lead, winner = 0.0, -1
            for c in range(n_classes):
                lead = max(lead, votes[i, point, c])
            for c in range(n_classes):
                if votes[i, point, c] < lead * (1 - TIED_VOTES):
                    continue
                if winner < 0:
                    winner = c
                    continue
                gain = distances[i, point, winner] - distances[i, point, c]
                if abs(gain) <= slack[i] + 1e-9 * distances[i, point, c]:
                    gain = prior[i, c] - prior[i, winner] * (1 + TIED_VOTES)
                winner = c if gain > 0 else winner
            rival = 1 if winner == 0 else 0
            for c in range(n_classes):
                votes[i, point, c] += prior_votes * prior[i, c]
                if c != winner and votes[i, point, c] > votes[i, point, rival]:
                    rival = c
            own, other = votes[i, point, winner], votes[i, point, rival]
            if other >= own * (1 - TIED_VOTES):
                votes[i, point, winner] = max(own, other) * (1 + 1e-14)
                votes[i, point, rival] = min(own, other)
