"""The errors that netwright raises on purpose. Each message names the cause and the remedy."""


class NetwrightError(ValueError):
    """A mistake that the user can correct. The command line prints it as one line."""


class DataError(NetwrightError):
    """A table, column or target that cannot be used as it stands."""


class ModelFileError(NetwrightError):
    """A model file that cannot be written, or cannot be read safely."""


class DivergenceError(NetwrightError):
    """Training diverged: it reached infinity or NaN, or ended far worse than it began."""


class DataWarning(UserWarning):
    """The data was used, but perhaps not in the way that was intended."""
