"""The best direction for a step of given length, on a Taylor polynomial of the error."""
