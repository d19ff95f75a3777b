"""Everything that a certificate rests on: δ, the caps, what a run has seen, the tests and the audit."""
