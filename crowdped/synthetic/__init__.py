"""Crowds made by layering cut-out people, so that both boxes of everyone are exact."""
