"""D. Barber, D. Saad and P. Sollich, Europhysics Letters 34 (1996) 151."""
