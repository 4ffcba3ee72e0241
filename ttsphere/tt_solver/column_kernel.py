"""The compressed stage of the atmosphere on the CPU: windows are expanded level by level."""

from collections.abc import Sequence

import jax

from ttsphere.native.builder import LANES, VECTOR, Array, Code, Int
from ttsphere.native.kernel import launch
from ttsphere.scheme.column_loops import ColumnLoops, ColumnScratch, Rows, numbers_for
from ttsphere.scheme.line_loops import Piece, piece_length, side_pairs
from ttsphere.scheme.stencil import Stencil
from ttsphere.tt_solver.kernel import BLOCK, ENDS, LONGEST_PIECE, Expansion, Windows


@jax.named_scope("fluxes")
def advance_column_fibres(
    stencil: Stencil,
    groups: Sequence[Windows],
    picks: jax.Array,
    start: jax.Array,
    metric: jax.Array,
    scalars: jax.Array,
    mends: jax.Array | None,
    given: None,
    *,
    threads: int,
) -> jax.Array:
    """`advance_fibres`, for an equation with levels."""
    tiles, _, variables, fibres, size = start.shape
    halo, width = stencil.halo, (variables - 1) // stencil.levels
    layout = ColumnScratch(stencil, piece_length(size, LONGEST_PIECE, BLOCK * LANES), 1)
    work = tiles, 2, -(-size // layout.piece)
    # The pressure, one level's variables and the ground: each one's train, and number of fields.
    parts = [(0, 1), (0, width), (1, 1)]
    shapes = [(*groups[g].coefficients.shape[:4], n, groups[g].bases.shape[2]) for g, n in parts]
    sizes = [layout.size, variables * layout.piece]
    sizes += [shape[4] * ENDS + shape[5] * layout.lines.stride for shape in shapes]

    def write(code: Code, item: Int, memory: Array, *arrays: Array) -> None:
        picks, start, metric, mends, *sources, scalars, levels, out = arrays
        tile, axis, piece_number = item.unravel(work)
        first = piece_number * layout.piece
        count = code.minimum(layout.piece, size - first)
        sides = side_pairs(mends[tile], 1 - axis)
        piece = Piece(first, count, size, metric[tile, 1 - axis], metric[tile, axis], sides)
        loops = ColumnLoops(code, layout, memory, piece, scalars, levels)
        current = (memory + layout.size).shaped((variables, 1, layout.piece))
        trains = []
        for number, ((group, _), shape) in enumerate(zip(parts, shapes, strict=True)):
            amounts, bases, strips = sources[3 * group : 3 * group + 3]
            own = amounts[tile, axis], bases[tile, axis], strips[tile]
            room = memory + sum(sizes[: number + 2])
            trains.append(Expansion(code, layout.lines, shape, own, room))
            trains[-1].load_basis(first, count, size)
        pressure, level_variables, ground = trains

        with code.loop(0, fibres) as fibre:
            index = picks[tile, 1 - axis, fibre].get_int()
            old, new = (array[tile, axis] + (fibre * size + first) for array in (start, out))

            def fill(train: Expansion, window: Array, kept_as: Int | int | None) -> None:
                train.expand(fibre, window, count)
                train.add_halo(window, axis, index, first, count, size)
                if kept_as is not None:
                    with code.loop(0, train.fields) as field, code.loop(0, count, LANES) as cell:
                        current[kept_as + field, 0, cell].store(window[halo, field, cell].load())

            def fetch(level: Int, row: Int, line: Array) -> None:
                with code.when(row.equals(index - halo)):
                    variable = 1 + level * width
                    fill(level_variables.from_field(variable), loops.window, variable)

            with (
                code.when(index >= size),
                code.loop(0, variables) as variable,
                code.loop(0, count, LANES) as cell,
            ):
                new[variable, 0, cell].store(VECTOR(None), count - cell)
            with code.when(index < size):
                fill(pressure, loops.surfaces, 0)
                fill(ground, loops.surfaces + layout.lines.stride, None)
                loops.advance(index, code.integer(1), fetch, Rows(current, old, new))

    (result,) = launch(
        write,
        jax.tree.leaves([picks, start, metric, mends, groups, numbers_for(stencil, scalars)]),
        [jax.ShapeDtypeStruct(start.shape, start.dtype)],
        key=stencil,
        items=work[0] * work[1] * work[2],
        threads=threads,
        scratch=sum(sizes),
    )
    return result
