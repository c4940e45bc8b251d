"""A checked config becomes series, points and cells."""
