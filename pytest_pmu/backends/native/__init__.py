"""The `native` back end: time and resident memory as the kernel accounts for them."""
