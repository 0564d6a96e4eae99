"""The application. Each case adds a module to it."""
