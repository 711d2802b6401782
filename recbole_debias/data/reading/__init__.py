"""From a file or a DataFrame to events with fixed column names."""
