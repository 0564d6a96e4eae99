"""Taking samples through the kernel's ring buffers."""
