"""The package of MinkowskiEngine's compiled module."""

try:
    from strewn._dropin import refuse_beside
except ModuleNotFoundError as error:
    raise ImportError("this drop-in needs strewn: run 'pip install .' in its source") from error

# The original has no file of this name, so the check survives whichever was installed last.
refuse_beside("MinkowskiEngine", "MinkowskiEngine")
