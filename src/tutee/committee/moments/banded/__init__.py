"""The averages for inputs with a covariance: those of white inputs, at the fields' covariance."""
