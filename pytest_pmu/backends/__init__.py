"""The ways to count a region, behind one protocol."""
