"""A simulator written with NumPy, and the loop that plays any array simulator."""
