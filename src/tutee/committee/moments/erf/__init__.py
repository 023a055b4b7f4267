"""The averages for erf units without biases, under the square loss: all in closed form."""
