"""Building, comparing and exporting profiles."""
