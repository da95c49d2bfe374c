"""Running a generator over a whole scan or picture."""
