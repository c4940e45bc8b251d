"""What every layer shares: cells, keys, errors, files and locks.

It needs only the standard library, apart from `decoding` and `delimited`, which only the driver imports.
"""
