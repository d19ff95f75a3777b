"""The checks that keep a certificate honest, and the findings of `check`."""
