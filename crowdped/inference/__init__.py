"""Use a trained model. Only the torch backend and export need torch and Detectron2."""
