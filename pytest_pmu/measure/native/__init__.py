"""The native check: what a test costs in time and memory when nothing counts its instructions."""
