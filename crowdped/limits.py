"""The largest input accepted. Each limit is far above real use, and bounds memory and time."""

MAX_IMAGE_PIXELS = 150_000_000
MAX_ANNOTATIONS_PER_IMAGE = 5_000
MAX_DETECTIONS_PER_IMAGE = 10_000
MAX_COORDINATE = 10_000_000
MAX_LINE_CHARACTERS = 16 * 2**20
MAX_JSON_BYTES = 2**30
