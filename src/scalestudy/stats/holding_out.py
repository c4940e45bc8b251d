"""Which device counts are left out of a fit, to test it on."""

from collections.abc import Iterable


def most_devices_kept(counts: Iterable[int], counts_on_network: Iterable[int]) -> int:
    """The largest count is left out; or the two largest, of four or more. There must be two at least."""
    in_order, on_network = sorted(set(counts)), sorted(set(counts_on_network))
    most = in_order[-3 if len(in_order) > 3 else -2]
    # A fit that has seen no network is a poor test of one that has, so keep a count that uses it if there are two.
    return max(most, on_network[0]) if len(on_network) > 1 else most
