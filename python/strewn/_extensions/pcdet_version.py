"""The file that OpenPCDet's build writes."""

__all__ = ["__version__"]
__version__ = "0.6.0"
