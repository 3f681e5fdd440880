name: crowdped
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - detectron2=0.6=cpu*
  - scipy
  - timm
  - py-opencv
  - safetensors
  - tensorboard
  - tqdm
  - onnx
  - onnxruntime
  - pip
  - setuptools
  - psutil
  - pytest
  - ruff
  - mypy
