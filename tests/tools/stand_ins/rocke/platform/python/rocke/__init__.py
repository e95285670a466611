"""A mock of the package in rocKE's platform folder."""
