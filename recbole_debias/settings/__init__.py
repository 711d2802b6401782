"""The schema of the settings, their layers and their checks. Nothing here imports a model."""
