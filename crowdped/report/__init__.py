"""The error report."""
