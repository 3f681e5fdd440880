"""Pictures of detections, annotations and training targets."""
