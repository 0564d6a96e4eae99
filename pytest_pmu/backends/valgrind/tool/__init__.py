"""Counting with our own valgrind tool, whose source is in native/valgrind_tool/."""
