"""Devices, precision and fast paths."""
