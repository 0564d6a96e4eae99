"""Our C sources, and building them on the machine that runs them."""
