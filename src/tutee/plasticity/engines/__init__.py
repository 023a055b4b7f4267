"""Engines: each trains one student of one replica, a stretch of cycles at a time.

All engines read the same random numbers in the same order, so each checks the others exactly.
"""
