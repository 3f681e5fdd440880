"""Stored weights: the model card, checkpoints and starting weights."""
