"""The built-in network, with its losses and its training."""
