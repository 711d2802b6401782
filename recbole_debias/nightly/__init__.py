"""Training a finished run again on newer data."""
