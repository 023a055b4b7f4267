"""Building blocks of the compiled engines: lanes, their functions, random numbers, threads."""
