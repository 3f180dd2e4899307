"""The package of MinkowskiEngine's compiled module."""

from strewn._dropin import refuse_beside

# The original has no file of this name, so the check survives whichever was installed last.
refuse_beside("MinkowskiEngine", "MinkowskiEngine")
