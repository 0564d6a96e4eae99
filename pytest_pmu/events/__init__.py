"""Text to events."""
