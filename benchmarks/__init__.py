"""Speed against stock Detectron2, as ratios within one run. For Linux. Start it with ``python -m benchmarks``."""
