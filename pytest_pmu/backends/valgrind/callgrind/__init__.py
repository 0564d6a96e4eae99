"""Counting with callgrind, where our own tool cannot be built or a baseline was recorded without it."""
