"""How a source of noise, and the shape of the error, change with the size of the network."""
