"""What floating-point C takes on a Cortex-M0, where every operation is a library routine.

The sizes were measured with arm-none-eabi-gcc 12 -mcpu=cortex-m0 -Os, libgcc and newlib.
"""

from collections.abc import Collection

# Bytes in single and in double precision.
_ROUTINE_BYTES = {
    "arithmetic": (3100, 6600),
    "divide": (700, 1950),
    "exp": (1900, 2350),
    "tanh": (0, 1800),  # In single precision, a short formula takes its place.
    "sqrt": (500, 600),
    "cos": (4500, 5000),
    "fmod": (700, 900),
    "pow": (2600, 4000),
}
# The routines that each part of the code, or each word in the formula of a curve, calls.
_ROUTINES_OF = {
    "probabilities": ("divide", "exp"),
    "intervals": ("divide", "exp"),
    "power": ("pow",),
    "wave": ("divide", "cos", "fmod"),
    "mean": ("divide",),
    "TANH": ("divide", "tanh"),
    "SILU": ("divide",),
    "expF": ("divide", "exp"),
    "sqrtF": ("divide", "sqrt"),
    "cosF": ("cos",),
}
_PART_BYTES = {
    "dot": 280,
    "category": 100,
    "probabilities": 290,
    "state": 310,
    "intervals": 200,
    "ring buffer": 150,
    "window statistics": 300,
}
_BASE_BYTES, _STATEMENT_BYTES, _CURVE_BYTES, _TILE_BYTES_PER_UNIT = 100, 21, 150, 28
_FRAME_BYTES = 160  # Of the calls that are open at once, beside their arrays.


def float_flash_bytes(
    parts: Collection[str],
    formulas: Collection[str],
    *,
    n_statements: int,
    tiles: Collection[int],
    double: bool,
) -> int:
    """Of the code and the routines that it calls, without its tables."""
    used = {*parts, *(word for word in _ROUTINES_OF if any(word in each for each in formulas))}
    routines = {"arithmetic", *(name for each in used for name in _ROUTINES_OF.get(each, ()))}
    if double and used & {"TANH", "SILU"}:
        routines.add("exp")
    code = _BASE_BYTES + _STATEMENT_BYTES * n_statements + _CURVE_BYTES * len(formulas)
    code += _TILE_BYTES_PER_UNIT * sum(tiles) + sum(_PART_BYTES.get(part, 0) for part in parts)
    return code + sum(_ROUTINE_BYTES[name][double] for name in routines)


def float_ram_bytes(n_values: int, tiles: Collection[int], *, double: bool) -> int:
    """A tile's sums do not fit in the registers, and so lie on the stack too."""
    return _FRAME_BYTES + (8 if double else 4) * (n_values + max(tiles, default=0))
