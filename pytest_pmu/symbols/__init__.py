"""From addresses to functions and lines."""
