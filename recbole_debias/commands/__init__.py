"""The options of each command, and what it prints. A file's `add_to` adds its commands to the parser."""
