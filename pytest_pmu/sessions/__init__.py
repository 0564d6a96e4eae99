"""Session files: their format, and reading, writing, merging and keeping them."""
