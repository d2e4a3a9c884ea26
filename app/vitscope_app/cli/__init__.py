"""The command line: one module per command. Each imports torch only when it runs, and none imports Qt."""
