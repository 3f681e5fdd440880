"""Speed against stock Detectron2, as ratios within one run. Start it with ``python -m benchmarks``."""
