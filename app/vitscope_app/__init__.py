"""The command line and the window: thin layers over `vitscope`."""
