"""What pickles of spconv's layers name in cumm's compiled module."""
