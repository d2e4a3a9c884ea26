"""The mechanisms that the families share. Shapes: B images, N tokens, D channels, `heads` of width d, maps of H × W."""
