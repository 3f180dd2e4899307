"""The one layer that the drop-in has: `mha.MHA`."""
