"""What exists: models, their weights and their published figures. Imports no torch."""
