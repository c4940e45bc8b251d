"""A config file becomes cells: validation, the catalogue of model names, and the matrix."""
