"""Fills what a wanted row leaves out, where the measured rows that are like it have only one value of that."""

from collections.abc import Collection, Sequence

from scalestudy.config.devices import Devices, device_named_in
from scalestudy.layouts.named import plain_name
from scalestudy.results.published.layout_cells import Stated
from scalestudy.results.published.layout_columns import BATCHES, MESH, SOFTWARE, SWITCHES
from scalestudy.results.published.layout_defaults import devices_of, devices_of_a_copy, largest_divisor

# The rows that are like a wanted one are found by these, in this order.
_LABELS = (*SOFTWARE, "device", "precision", "model", "sequence_length")
_OF_THE_DEVICE = ("device_kind", "device_memory_gib")
_OF_A_COPY = (*MESH[1:], "virtual_stages")


class MeasuredRows:
    def __init__(self, rows: Sequence[Stated], devices: Devices) -> None:
        self._rows, self._devices = rows, devices
        self._spellings: dict[tuple[str, object], object] = {}
        self._common: dict[tuple[object, ...], Stated] = {}

    def fill(self, wanted: Stated, columns: Collection[str]) -> Stated:
        """The values to add to a row of a table that has these `columns`.

        A blank in a column of the layout means that column's default, as it does in the measured table.
        """
        common = self.common_values(wanted)
        taken = ["series", "device", "precision", "sequence_length"]
        taken += [column for column in ("engine", "variant", *SWITCHES) if column not in columns]
        if "hidden" not in wanted:
            taken.append("model")
        if self._spelling("device", wanted.get("device", common.get("device"))) == self._label(common, "device"):
            taken += _OF_THE_DEVICE
        if not any(column in columns for column in MESH):
            taken += [column for column in _OF_A_COPY if column not in columns]
        added = {column: common[column] for column in taken if column in common and column not in wanted}
        return added | _batches(wanted | added, {name: common.get(name) for name in BATCHES if name not in columns})

    def common_values(self, wanted: Stated) -> Stated:
        """Those that all the like rows share. A label that no row has, such as a new device, narrows nothing."""
        labels = tuple(self._label(wanted, column) for column in _LABELS)
        if labels not in self._common:
            rows = self._rows
            for column, label in zip(_LABELS, labels, strict=True):
                if label is not None:
                    rows = [row for row in rows if self._label(row, column) == label] or rows
            rows = [row for row in rows if devices_of(row) > 1] or rows  # One device runs without its series' layout.
            first = rows[0] if rows else {}
            shared = [name for name in first if all(self._label(row, name) == self._label(first, name) for row in rows)]
            self._common[labels] = {name: first[name] for name in shared}
        return self._common[labels]

    def _label(self, row: Stated, column: str) -> object:
        return self._spelling(column, row.get(column))

    def _spelling(self, column: str, value: object) -> object:
        """One for all the names of a device, or of a model."""
        if column not in ("device", "model") or not isinstance(value, str):
            return value
        if (column, value) not in self._spellings:
            name = plain_name(value) if column == "model" else device_named_in(value, self._devices) or value
            self._spellings[column, value] = name
        return self._spellings[column, value]


def _batches(wanted: Stated, common: Stated) -> Stated:
    """Two of the three batches give the other. At a fixed global batch, more devices may lower the micro-batch."""
    added: Stated = {}
    for column, value in common.items():
        if value and len([name for name in BATCHES if name in wanted or name in added]) < 2:
            added[column] = value
    global_batch = (wanted | added).get("global_batch")
    if global_batch and "accumulation" in added:
        del added["accumulation"]
    if global_batch and "batch_per_device" in added:
        sequences = global_batch * devices_of_a_copy(wanted) // devices_of(wanted) // wanted.get("accumulation", 1)
        added["batch_per_device"] = largest_divisor(max(1, sequences), added["batch_per_device"])
        if "accumulation" in wanted:
            del added["batch_per_device"]
    return added
