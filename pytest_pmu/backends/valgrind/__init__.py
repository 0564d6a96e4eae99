"""Counting under valgrind, for machines without a PMU."""
