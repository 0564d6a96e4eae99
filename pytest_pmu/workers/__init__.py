"""The pinned processes in which tests are measured, their forks, and their messages."""
