"""The keys of a study: how they are declared, read and checked."""
