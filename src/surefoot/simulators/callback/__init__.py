"""A model that calls its rule, such as one written with SimPy, played as if it were an env."""
