"""Trains the ready model, from the simulator and a few real tiles."""
