"""What trains: a package for each framework, and one for a user's own command."""
