"""Scoring, on NumPy arrays. Only evaluator needs torch and Detectron2."""
