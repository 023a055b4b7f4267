"""The Gaussian averages that the theory needs, for given units and a given loss."""
