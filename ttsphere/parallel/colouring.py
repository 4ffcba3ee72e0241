"""Splits a graph's edges into stages in which no vertex appears twice."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import count, product

Pair = tuple[int, int]


def colour_edges(edges: Iterable[Pair]) -> list[list[Pair]]:
    """Use the lowest colour free at both ends; before adding one, free one by a Kempe swap."""
    edges = sorted({(min(pair), max(pair)) for pair in edges})
    partner: dict[int, dict[int, int]] = defaultdict(dict)  # vertex -> colour -> other end
    ends = [vertex for edge in edges for vertex in edge]
    fewest = max(map(ends.count, set(ends)), default=0)

    def join(a: int, b: int, colour: int) -> None:
        partner[a][colour], partner[b][colour] = b, a

    def place(a: int, b: int, colours: int) -> bool:
        free_a, free_b = ([c for c in range(colours) if c not in partner[v]] for v in (a, b))
        for wanted, spare in sorted(product(free_a, free_b), key=lambda two: two[0] != two[1]):
            # Swapping the colours along this path frees `wanted` at b, unless the path reaches a.
            path, vertex, colour = [], b, wanted
            while colour in partner[vertex]:
                path.append((vertex, partner[vertex][colour], colour))
                vertex, colour = partner[vertex][colour], wanted + spare - colour
            if vertex != a:
                for one, other, colour in path:
                    del partner[one][colour], partner[other][colour]
                for one, other, colour in path:
                    join(one, other, wanted + spare - colour)
                join(a, b, wanted)
                return True
        return False

    for a, b in edges:
        next(colours for colours in count(fewest) if place(a, b, colours))
    stages = defaultdict(list)
    for a, others in sorted(partner.items()):
        for colour, b in others.items():
            if a < b:
                stages[colour].append((a, b))
    return [stages[colour] for colour in sorted(stages)]
