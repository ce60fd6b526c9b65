"""Sizes past which a table is refused, because it is far more likely a mistake than a real job."""

MAX_COLUMNS = 20_000
MAX_LINE = 5_000_000  # Bytes in one line of text.
MAX_CATEGORIES = 10_000  # Different values in one input column.
MAX_CLASSES = 1_000
MAX_FRACTION = 10  # For a number in a column of percentages: 45 is unlikely to mean 4,500%.
MIN_ROWS = 4  # For a fit from a file. The truth table of two inputs has four.
