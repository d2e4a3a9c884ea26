"""Networks: timm's, and our own for the families that it lacks."""
