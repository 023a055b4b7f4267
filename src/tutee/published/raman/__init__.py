"""D. V. Raman, A. Perez Rotondo and T. O'Leary, PNAS 116 (2019) 10537, and its supplement."""
