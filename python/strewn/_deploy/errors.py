"""The exception of `strewn.export`."""


class ExportError(ValueError):
    """A network cannot be saved, or its saved form would compute something else."""

    __module__ = "strewn"
