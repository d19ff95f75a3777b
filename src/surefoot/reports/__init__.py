"""The report: one HTML page, made from a stored run alone."""
