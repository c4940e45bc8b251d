"""Makes a run of what a row states. It checks that the figures agree, and gives each blank its default."""

import math
from collections.abc import Container, Sequence
from typing import Any

from scalestudy.config.devices import Devices
from scalestudy.layouts.named import KNOWN_MODELS, known_model, plain_name
from scalestudy.layouts.records import Device, Layout, LayoutRun, Recompute, Transformer
from scalestudy.layouts.search import divisors
from scalestudy.results.published.layout_cells import OUT_OF_MEMORY, Stated
from scalestudy.results.published.layout_columns import MEMORIES, SHAPE, SOFTWARE
from scalestudy.stats.estimate import NAN

NODE_SIZE = 8
UNKNOWN_DEVICE = "unknown"
MOST_DEVICES = 10**6
_MICRO_BATCH_TOKENS = 16_384
# What a blank is taken to be, in the words that a user is told.
DEFAULTS = {
    "heads": "hidden / 128",
    "kv_heads": "as many as heads",
    "ffn": "4 x hidden, or 8/3 x hidden if gated",
    "gated_mlp": "true unless ffn is 4 x hidden",
    "vocab": "50257",
    "tied": "true unless the MLP is gated",
    "device": UNKNOWN_DEVICE,
    "devices_per_node": str(NODE_SIZE),
    "tensor_parallel": "1",
    "pipeline_parallel": "1",
    "context_parallel": "1",
    "virtual_stages": "1",
    "zero_stage": "0",
    "sequence_parallel": "true under zero_stage 3, as in torchtitan",
    "recompute": "none",
    "precision": "bf16",
    "batch_per_device": f"the most that holds up to {_MICRO_BATCH_TOKENS} tokens; 1 in a pipeline or with no batch",
    "accumulation": "1",
}


def defaults_in_words(columns: Container[str]) -> str:
    defaults = ", ".join(f"{column} ({default})" for column, default in DEFAULTS.items() if column in columns)
    return f"where they are blank, these have their defaults: {defaults}"


class BadRow(ValueError):
    """What is wrong with a row. Its reader adds the file and the line."""


class Row:
    """What a row states. It remembers which of its blanks took a default."""

    def __init__(self, stated: Stated) -> None:
        self.stated = stated
        self.defaulted: list[str] = []

    def get(self, column: str, default: Any) -> Any:
        if column not in self.stated:
            self.defaulted.append(column)
        return self.stated.get(column, default)


def devices_of(stated: Stated) -> int:
    if "devices" in stated:
        return int(stated["devices"])
    if "data_parallel" in stated:
        return int(stated["data_parallel"]) * devices_of_a_copy(stated)
    if "nodes" in stated and "devices_per_node" in stated:
        return int(stated["nodes"] * stated["devices_per_node"])
    raise BadRow("it has no `devices`")


def devices_of_a_copy(stated: Stated) -> int:
    return math.prod(stated.get(f"{way}_parallel", 1) for way in ("tensor", "pipeline", "context"))


def shape_by_name(stated: Stated, shapes: Sequence[Stated]) -> Stated:
    """The sizes that a row's model has in other rows, or else by its name. None count that have another `hidden`."""
    name = plain_name(stated.get("model", ""))
    known = known_model(name)
    in_rows = [shape for shape in shapes if name and plain_name(shape["model"]) == name]
    by_name = [{column: getattr(known, column) for column in SHAPE}] if known else []

    def agreeing(candidates: list[Stated], columns: Sequence[str]) -> list[Stated]:
        shared = [column for column in columns if column in stated]
        return [shape for shape in candidates if all(shape.get(column) in (None, stated[column]) for column in shared)]

    # A row that changes some sizes, such as its layers, keeps the others.
    sources = [agreeing(rows, columns) for columns in (SHAPE, ["hidden"]) for rows in (in_rows, by_name)]
    sizes: Stated = {}
    for column in SHAPE:
        values = next(filter(None, ({shape[column] for shape in rows if column in shape} for rows in sources)), set())
        if len(values) == 1:
            sizes[column] = values.pop()
        elif values and column not in stated and not {"layers", "hidden"} <= stated.keys():
            raise BadRow(f'"{stated["model"]}" has more than one `{column}` in the table; give its sizes in this row')
    if "heads" in stated and not any("head_size" in shape for rows in sources[:2] for shape in rows):
        sizes.pop("head_size", None)
        if sizes.get("kv_heads", 0) > stated["heads"]:
            del sizes["kv_heads"]
    return sizes


def transformer_of(row: Row) -> Transformer:
    stated = row.stated
    if stated.get("experts", 1) > 1 or stated.get("expert_parallel", 1) > 1:
        raise BadRow("it is a mixture of experts, and only dense models are modelled; remove the row")
    if not {"layers", "hidden"} <= stated.keys():
        problem = f'the shape of "{stated["model"]}" is not known' if "model" in stated else "it has no model"
        raise BadRow(f"{problem}; give `layers` and `hidden`, or as `model` one of {', '.join(KNOWN_MODELS)}")
    layers, hidden = stated["layers"], stated["hidden"]
    heads = row.get("heads", max(1, hidden // 128))
    kv_heads = row.get("kv_heads", heads)
    if kv_heads > heads:
        raise BadRow(f"it has more kv_heads, {kv_heads}, than heads, {heads}")
    ffn = row.get("ffn", round(8 * hidden / 3) if stated.get("gated_mlp") else 4 * hidden)
    gated_mlp = row.get("gated_mlp", ffn != 4 * hidden)
    return Transformer(
        name=stated.get("model") or f"{layers} layers of {hidden}",
        layers=layers,
        hidden=hidden,
        heads=heads,
        kv_heads=kv_heads,
        head_size=stated.get("head_size", hidden / heads),
        ffn=ffn,
        gated_mlp=gated_mlp,
        vocab=row.get("vocab", 50_257),
        tied=row.get("tied", not gated_mlp),
    )


def layout_of(row: Row) -> Layout:
    stated, devices = row.stated, devices_of(row.stated)
    if devices > MOST_DEVICES:
        raise BadRow(f"it has {devices:,} devices, and the most is {MOST_DEVICES:,}")
    tensor, pipeline, context = (row.get(f"{way}_parallel", 1) for way in ("tensor", "pipeline", "context"))
    mesh = f"tensor_parallel {tensor} x pipeline_parallel {pipeline} x context_parallel {context}"
    data = stated.get("data_parallel", devices // devices_of_a_copy(stated))
    if data * devices_of_a_copy(stated) != devices:
        if "data_parallel" in stated:
            raise BadRow(f"data_parallel {data} x {mesh} is not its {devices} devices")
        raise BadRow(f"its {devices} devices do not divide by {mesh}")
    shards = stated.get("shards", 0)
    if shards and data % shards:
        raise BadRow(f"its {data} data-parallel ranks do not divide into groups of {shards} shards")
    batch, accumulation = _batches(row, data)
    return Layout(
        data_parallel=data,
        tensor_parallel=tensor,
        pipeline_parallel=pipeline,
        context_parallel=context,
        virtual_stages=row.get("virtual_stages", 1) if pipeline > 1 else 1,
        zero_stage=row.get("zero_stage", 0),
        shards=0 if shards == data else shards,
        sequence_parallel=row.get("sequence_parallel", row.stated.get("zero_stage") == 3) if tensor > 1 else False,
        recompute=row.get("recompute", Recompute.NONE),
        batch_per_device=batch,
        accumulation=accumulation,
    )


def _batches(row: Row, data_ranks: int) -> tuple[int, int]:
    """The micro-batch and the accumulation. Any two of those and the global batch give the third."""
    stated = row.stated
    if "global_batch" not in stated:
        return row.get("batch_per_device", 1), row.get("accumulation", 1)
    given = {column: stated[column] for column in ("batch_per_device", "accumulation") if column in stated}
    rest, remainder = divmod(stated["global_batch"], data_ranks * math.prod(given.values()))
    if remainder or (len(given) == 2 and rest != 1):
        factors = " x ".join([f"data_parallel {data_ranks}", *(f"{column} {size}" for column, size in given.items())])
        relation = "is not" if len(given) == 2 else "does not divide by"
        raise BadRow(f"its global_batch of {stated['global_batch']} sequences {relation} {factors}")
    if given:
        return given.get("batch_per_device", rest), given.get("accumulation", rest)
    most = 1 if stated.get("pipeline_parallel", 1) > 1 else _MICRO_BATCH_TOKENS // stated["sequence_length"]
    batch = row.get("batch_per_device", largest_divisor(rest, most)) if rest > 1 else 1
    return batch, rest // batch


def largest_divisor(number: int, most: float) -> int:
    return max(divisor for divisor in divisors(number) if divisor <= max(1, most))


def shown_node_size(stated: Stated) -> int | None:
    """None for a row that has no nodes, or only one, which may have had more devices than it used."""
    devices, nodes, size = devices_of(stated), stated.get("nodes"), stated.get("devices_per_node")
    if nodes and (nodes > devices or (size and nodes * size < devices)):
        raise BadRow(f"{nodes} nodes do not fit {devices} devices; give the devices of all nodes together")
    if nodes and nodes > 1 and not (size and math.ceil(devices / size) == nodes):
        return math.ceil(devices / int(nodes))
    return size


def run_of(row: Row, devices: Devices, node_size: int) -> LayoutRun:
    stated = row.stated
    model = transformer_of(row)
    if "sequence_length" not in stated:
        raise BadRow("it has no `sequence_length`")
    layout = layout_of(row)
    precision = row.get("precision", "bf16")
    device = Device.named(row.get("device", UNKNOWN_DEVICE), precision, devices)
    is_cpu = stated.get("device_kind", device.name.lower()) == "cpu"
    return LayoutRun(
        model=model,
        sequence_length=stated["sequence_length"],
        layout=layout,
        device=device._replace(is_cpu=is_cpu, memory_gib=stated.get("device_memory_gib", device.memory_gib)),
        devices_per_node=node_size,
        precision=precision,
        software="; ".join(stated[column] for column in SOFTWARE if column in stated),
        all_reduce_gb_s=stated.get("all_reduce_gb_s", NAN),
        tokens_per_second=_tokens_per_second(stated, layout),
        memory_gib=next((stated[column] for column in MEMORIES if column in stated), NAN),
        out_of_memory=stated.get("status") == OUT_OF_MEMORY,
    )


def _tokens_per_second(stated: Stated, layout: Layout) -> float:
    if "tokens_per_second" in stated:
        return float(stated["tokens_per_second"])
    if "tokens_per_second_per_device" in stated:
        return float(stated["tokens_per_second_per_device"] * layout.devices)
    if "samples_per_second" in stated:
        return float(stated["samples_per_second"] * stated["sequence_length"])
    if "step_seconds" not in stated:
        return NAN
    if "global_batch" not in stated and not {"batch_per_device", "accumulation"} <= stated.keys():
        raise BadRow("the time of a step gives no speed without its `global_batch`")
    return float(layout.global_batch * stated["sequence_length"] / stated["step_seconds"])
