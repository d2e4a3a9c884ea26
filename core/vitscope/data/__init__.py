"""Images and collections of them."""
