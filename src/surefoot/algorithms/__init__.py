"""The learners that propose candidates, and the fitting of deterministic policies and small trees."""
