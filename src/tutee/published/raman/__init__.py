"""D. V. Raman, A. Perez Rotondo and T. O'Leary, PNAS (2019), and its supplement."""
