"""The window: a shell, the state that its workspaces share, and one package per workspace."""
