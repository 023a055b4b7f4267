"""The learning rate η(α) that gives the least error at a budget (Saad and Rattray, 1997)."""
