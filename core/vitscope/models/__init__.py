"""A network with its weights, its preprocessing and its class names."""
