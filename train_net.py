#!/usr/bin/env python
"""Train or evaluate a model from a YAML or LazyConfig file. ``crowdped train`` is the same, installed."""

import sys

from crowdped.cli import main

if __name__ == "__main__":
    sys.exit(main(command="train"))
