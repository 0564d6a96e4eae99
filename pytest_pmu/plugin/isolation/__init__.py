"""The child processes in which tests are measured, with a pinned environment or under valgrind."""
