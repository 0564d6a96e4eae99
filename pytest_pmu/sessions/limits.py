"""How large a session may be. The writer keeps to the same limits, so what it writes can be read."""

MIB = 1 << 20

MAX_TEXT = 2048 * MIB
"""All the lines together, decompressed."""
MAX_LINE = 16 * MIB
MAX_LINES = 2_000_000
MAX_CAPTURE = 2048 * MIB
MAX_IN_MEMORY = 256 * MIB
"""What cannot be read in place: a pipe, a member of a zip archive, or UTF-16."""
MAX_DEPTH = 16
"""Of the free-form objects in the header."""
