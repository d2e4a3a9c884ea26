"""The survey's ways of training that change the loss or the network."""
