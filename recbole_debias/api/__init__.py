"""The documented verbs. Each has a command of the same name.

Every verb that trains takes any setting of docs/settings.md as a keyword. A keyword that is left at `None` keeps the
value from the settings files or the defaults. Bad data or settings raise `InputError`. Nothing heavy is imported before
a call.
"""
