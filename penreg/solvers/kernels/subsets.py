"""The search for best subsets: Gatu and Kontoghiorghes's (2006) tree, in which each child drops a column.

A node is a set of columns in some order, of which the first are fixed. It holds the triangle of the others and the
response, given those. Its leading subsets come free. Its j-th child fixes j more columns, and drops the next.
No subset within a child beats the child as a whole, which bounds it.
"""

import math

from penreg.compiler import OutIndex, OutMatrices, OutMatrix, OutVector, helper, kernel

PURPOSE = "the search for best subsets"

FIXED, WIDTH, NEXT, STATES = range(4)  # for each depth: the columns that are fixed, the others, and the next child
UNVISITED = -2


@helper
def _triangulate(matrix: OutMatrix, rows: int, width: int) -> None:
    """Make it triangular by Givens's rotations, skipping zeros. The last of the `width` columns is the response."""
    for j in range(width):
        for i in range(rows - 1, j, -1):
            if matrix[i, j] != 0:
                length = math.sqrt(matrix[i - 1, j] ** 2 + matrix[i, j] ** 2)
                cosine, sine = matrix[i - 1, j] / length, matrix[i, j] / length
                for k in range(j, width):
                    upper, lower = matrix[i - 1, k], matrix[i, k]
                    matrix[i - 1, k], matrix[i, k] = cosine * upper + sine * lower, cosine * lower - sine * upper
                matrix[i, j] = 0.0


@helper
def _bound_children(triangle: OutMatrix, width: int, bounds: OutVector, row: OutVector) -> None:
    """The residual sum of squares without each column, from that column's row of the triangle's inverse."""
    for j in range(width):
        for k in range(j, width + 1):
            row[k] = 0.0
        row[j], variance = 1.0, 0.0
        for i in range(j, width):
            entry = row[i] / triangle[i, i]
            variance += entry * entry
            for k in range(i + 1, width + 1):
                row[k] -= entry * triangle[i, k]
        bounds[j] = triangle[width, width] ** 2 + row[width] ** 2 / variance


@helper
def _strongest_first(triangle: OutMatrix, width: int, bounds: OutVector, order: OutVector) -> None:
    """The largest children then have the worst bounds, and are cut off."""
    for j in range(1, width):
        while j > 0 and bounds[j] > bounds[j - 1]:
            bounds[j], bounds[j - 1] = bounds[j - 1], bounds[j]
            order[j], order[j - 1] = order[j - 1], order[j]
            for i in range(width):
                triangle[i, j], triangle[i, j - 1] = triangle[i, j - 1], triangle[i, j]
            j -= 1
    _triangulate(triangle, width, width + 1)


@kernel
def search(
    triangles: OutMatrices, orders: OutMatrix, states: OutIndex, bounds: OutMatrix, work: OutVector, least: OutVector,
    members: OutMatrix, depth: int, budget: int,
) -> int:  # fmt: skip
    """Visit up to `budget` nodes, and return the depth from which to go on, or -1 at the end.

    `least` and `members` hold the best residual sum of squares and subset so far, by size.
    """
    stride, largest = len(triangles), len(least) - 1
    while depth >= 0 and budget > 0:
        triangle, order = triangles[depth], orders[depth]
        fixed, width, child = (
            states[FIXED * stride + depth],
            states[WIDTH * stride + depth],
            states[NEXT * stride + depth],
        )
        if child == UNVISITED:
            _bound_children(triangle, width, bounds[depth], work)
            _strongest_first(triangle, width, bounds[depth], order[fixed:])
            squares = 0.0
            for count in range(width, 0, -1):
                squares += triangle[count, width] ** 2
                if fixed + count <= largest and squares < least[fixed + count]:
                    least[fixed + count] = squares
                    for j in range(fixed + count):
                        members[fixed + count, j] = order[j]
            child, budget = min(width - 2, largest - fixed - 1), budget - 1
        while child >= 0 and bounds[depth, child] >= least[fixed + child + 1]:
            child -= 1
        if child < 0 or depth + 1 == stride:
            depth -= 1
            continue
        states[NEXT * stride + depth], depth, smaller = child - 1, depth + 1, width - child - 1
        for i in range(smaller + 2):
            for k in range(smaller + 1):
                triangles[depth, i, k] = triangle[child + i, child + 1 + k]
        _triangulate(triangles[depth], smaller + 2, smaller + 1)
        for j in range(fixed + width - 1):
            orders[depth, j] = order[j] if j < fixed + child else order[j + 1]
        states[FIXED * stride + depth], states[WIDTH * stride + depth] = fixed + child, smaller
        states[NEXT * stride + depth] = UNVISITED
    return depth
