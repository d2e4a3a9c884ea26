"""Training a classifier: settings, recipes, the loop and the folder of a run."""
