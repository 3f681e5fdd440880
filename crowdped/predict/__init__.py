"""What `crowdped predict` reads and writes."""
