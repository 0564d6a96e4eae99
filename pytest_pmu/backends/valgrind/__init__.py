"""Counting under callgrind, for machines without a PMU."""
