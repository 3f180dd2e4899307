"""What is behind `strewn.export` and `strewn.load`. Only exporting needs PyTorch."""
