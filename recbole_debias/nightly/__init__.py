"""Updating a finished run with newer data: its settings and choices stay, and its lists change little."""
