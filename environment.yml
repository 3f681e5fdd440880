name: crowdped
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - detectron2=0.6=cpu*
  - pytorch=2.10=cpu*
  - scipy
  - timm
  - transformers>=5
  - py-opencv
  - av>=17
  - filelock
  - safetensors
  - tensorboard
  - tqdm
  - onnx
  - onnxruntime
  - defusedxml  # these three are for environment-pip.txt
  - requests
  - rich
  - pip
  - setuptools
  - psutil
  - pytest
  - pytest-xdist
  - ruff
  - mypy
