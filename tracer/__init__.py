"""Records what a guest runs."""
