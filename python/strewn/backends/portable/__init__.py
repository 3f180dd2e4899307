"""The portable back end: plain PyTorch operations, for any device."""
