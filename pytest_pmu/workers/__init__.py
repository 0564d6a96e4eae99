"""The pinned processes in which tests are measured, and their messages."""
