"""Annotation and image files. Only catalog, mapper, augmentation and loader need Detectron2."""
