"""Datasets as people keep them: folders, archives, label tables, parquet files and the survey's sets."""
