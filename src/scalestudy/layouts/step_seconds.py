"""What the time of a transformer's step is made of. docs/layout-model.md gives the formulas in words."""

from dataclasses import dataclass

import numpy as np

from scalestudy.layouts.figures import Figures, Floats
from scalestudy.layouts.priors import Parameters, around, share_around

_BACKWARD = 2 / 3  # Of the work of a pass.
_SHARPNESS = 4  # Of `_longer`.
_WEIGHTS_IN_LAYER = 6  # Each is a tensor of its own.
_OPEN_IF_TIMED = 0.2  # The share of its deviation that the factor on a timed bandwidth keeps.
_GATHERS = 3  # A sharded pass gathers the weights twice, and scatters the gradients once.


@dataclass(frozen=True)
class StepParameters(Parameters):
    # Computing.
    products: Floats = around(0.76, 0.15)  # The speed of matrix products, over the device's peak.
    fp8_products: Floats = around(0.68, 0.2)  # A factor on that, where the peak is that of fp8.
    attention: Floats = around(0.48, 0.35)  # The speed of attention, counted in full, over the peak.
    activation_traffic: Floats = around(130, 0.6)  # How often a layer reads or writes each value of its input.
    logit_traffic: Floats = around(12, 0.8)  # The same for each logit.
    weight_traffic: Floats = around(20, 0.8)  # The bytes that a pass moves for each weight, whatever its batch.
    update_traffic: Floats = around(50, 0.7)  # Those that the optimiser moves.
    full_recomputation: Floats = around(0.29, 0.15)  # The work that it adds to a layer.
    selective_recomputation: Floats = around(0.07, 0.6)
    launch_seconds: Floats = around(0.0016, 0.7)  # The least that both passes through a layer take.
    tensor_launches: Floats = around(0.3, 1)  # What tensor parallelism adds to that, as a share.
    sharded_launches: Floats = around(0.3, 1)
    step_seconds: Floats = around(0.003, 1.2)  # What every step takes besides.
    # Communication.
    inside: Floats = around(1, 0.6)  # Factors on the bandwidths of `Rates`.
    between: Floats = around(0.85, 1.2)
    tensor_between: Floats = around(1, 0.6)  # A further one for a layer's exchanges, which are short.
    # These two are 1 for a collective that goes round all its ranks, and 0 for one that treats each node as one.
    ring_in_gathers: Floats = share_around(0.7, 1.5)
    ring_in_sums: Floats = share_around(0.25, 1.5)
    # 1 if one group alone fills a node's network, and 0 if each of its groups gets as much as one alone.
    sharing: Floats = share_around(0.7, 1.5)
    inside_latency: Floats = around(2e-5, 1)  # Of a collective, for each doubling of its ranks.
    between_latency: Floats = around(4e-5, 1.5)  # The same for each doubling of its nodes.
    hop_seconds: Floats = around(2e-6, 1.3)  # Of a gather of weights, which goes round a ring, for each of its ranks.
    sharded_update_seconds: Floats = around(6e-4, 1.3)  # What a sharded optimiser adds for each layer.
    gradient_size: Floats = around(1.4, 0.35)  # Over that of the weights. Many trainers sum in full precision.
    congestion: Floats = share_around(0.025, 1.3)  # The power of the nodes with which a collective slows down.
    scattered_gradients: Floats = share_around(0.4, 1.5)  # Under ZeRO 1: 0 for a reduce-scatter, 1 for an all-reduce.
    exposed_weights: Floats = share_around(0.6, 1.3)
    exposed_context: Floats = share_around(0.5, 1.2)  # The share of such traffic that computing never hides.
    exposed_sharding: Floats = share_around(0.12, 1)
    exposed_gradients: Floats = share_around(0.35, 1.3)
    # Waiting.
    unbalanced_head: Floats = share_around(0.7, 1.5)  # The share of the output layer that the last stage bears alone.
    bubble: Floats = around(1, 0.2)  # A factor on the time in which a pipeline fills and drains.
    stage_seconds: Floats = around(2e-4, 1.5)  # To hand a micro-batch on.
    jitter: Floats = around(0.009, 0.7)  # The wait for the slowest node, for each doubling of their number.


def step_seconds(fitted: StepParameters, runs: Figures) -> Floats:
    layers, head = runs.stage_layers * _layer_seconds(fitted, runs), _head_seconds(fitted, runs)
    alone = fitted.unbalanced_head
    last_stage = layers + head * (alone + (1 - alone) / runs.pipeline)
    mean_stage = layers + head / runs.pipeline

    gathering = _gathering_seconds(fitted, runs)
    handing_on = _handing_on_seconds(fitted, runs)
    one_pass = _overlapped(last_stage, gathering / np.where(runs.pipeline > 1, runs.passes, 1), fitted.exposed_sharding)
    bubble = fitted.bubble * (runs.pipeline - 1) * (mean_stage + handing_on) / runs.virtual_stages
    training = runs.passes * (one_pass + handing_on) + bubble

    backward = _BACKWARD * last_stage
    syncing = _overlapped(backward, _gradient_seconds(fitted, runs), fitted.exposed_gradients) - backward
    update = fitted.update_traffic * runs.held_parameters / runs.shards / runs.memory_bytes + fitted.step_seconds
    update = update + _new_weights_seconds(fitted, runs)
    return np.asarray((training + syncing + update) * (1 + fitted.jitter * np.log2(runs.nodes)))


def _longer(first: Floats, second: Floats) -> Floats:
    """The time of two things that go on at once: the longer of them, and a little more where they are close."""
    return np.asarray((first**_SHARPNESS + second**_SHARPNESS) ** (1 / _SHARPNESS))


def _overlapped(computing: Floats, sending: Floats, exposed: Floats) -> Floats:
    return np.asarray(exposed * sending + _longer(computing, (1 - exposed) * sending))


def _product_flops(fitted: StepParameters, runs: Figures) -> Floats:
    return np.asarray(runs.flops * fitted.products * np.where(runs.is_fp8, fitted.fp8_products, 1))


def _layer_seconds(fitted: StepParameters, runs: Figures) -> Floats:
    """Both passes of one micro-batch through one layer."""
    weights = runs.layer_parameters / runs.tensor
    products = 6 * runs.tokens * weights / _product_flops(fitted, runs)
    attention_flops = 12 * runs.tokens * runs.sequence_length * runs.attention_width / runs.tensor
    attention = attention_flops / (fitted.attention * runs.flops / (1 + runs.is_fp8))
    values = runs.tokens * runs.hidden * (runs.between_layers + 2 / runs.tensor) / 3
    moved_bytes = fitted.activation_traffic * runs.value_bytes * values + fitted.weight_traffic * weights
    again = 1 + fitted.full_recomputation * runs.recomputes_all + fitted.selective_recomputation * runs.recomputes_some
    computing = again * (products + attention + moved_bytes / runs.memory_bytes)

    launches = 1 + fitted.tensor_launches * (runs.tensor > 1) + fitted.sharded_launches * (runs.zero_stage == 3)
    working = computing + _tensor_seconds(fitted, runs) + fitted.exposed_context * _context_seconds(fitted, runs)
    return _longer(working, again * fitted.launch_seconds * launches)


def _head_seconds(fitted: StepParameters, runs: Figures) -> Floats:
    logits = runs.tokens * runs.vocab / runs.tensor
    moved_bytes = (
        fitted.logit_traffic * runs.value_bytes * logits
        + fitted.weight_traffic * runs.vocab * runs.hidden / runs.tensor
    )
    flops = runs.flops * fitted.products / (1 + runs.is_fp8)  # The output layer stays in half precision.
    return np.asarray(6 * logits * runs.hidden / flops + moved_bytes / runs.memory_bytes)


def _between_bytes(fitted: StepParameters, runs: Figures) -> Floats:
    """Less is left to the fit where the network was timed."""
    is_timed = runs.between_bytes != runs.usual_between_bytes
    return np.asarray(
        runs.between_bytes
        * runs.between_by_ring**fitted.ring_in_sums
        * fitted.between ** np.where(is_timed, _OPEN_IF_TIMED, 1)
    )


def _gather_seconds(
    fitted: StepParameters,
    runs: Figures,
    size: Floats,
    ranks: Floats,
    stride: Floats,
    between: Floats | float = 1,
    is_sum: bool = False,
) -> Floats:
    """An all-gather, or with `is_sum` half an all-reduce, of `size` bytes, among ranks that lie `stride` apart.

    All the groups of a node exchange at once, and share its network.
    """
    groups_in_node = np.minimum(stride, runs.node_size)
    nodes = np.minimum(ranks, np.ceil(ranks * stride / runs.node_size))
    in_node = ranks / nodes
    inside = size * (1 - 1 / in_node) / (fitted.inside * runs.inside_bytes)
    ring = fitted.ring_in_sums if is_sum else fitted.ring_in_gathers
    leaving = (1 - 1 / nodes) ** (1 - ring) * (1 - 1 / ranks) ** ring
    across = size * leaving * groups_in_node**fitted.sharing / (between * _between_bytes(fitted, runs))
    return np.asarray(inside + across * nodes**fitted.congestion)


def _latency_seconds(fitted: StepParameters, runs: Figures, ranks: Floats, stride: Floats) -> Floats:
    nodes = np.minimum(ranks, np.ceil(ranks * stride / runs.node_size))
    seconds = fitted.inside_latency * np.log2(ranks / nodes) + fitted.between_latency * np.log2(nodes)
    return np.asarray(seconds * runs.latency_factor)


def _ring_seconds(fitted: StepParameters, runs: Figures) -> Floats:
    """The latency of one gather among the shards."""
    return np.asarray(fitted.hop_seconds * runs.latency_factor * (runs.shards - 1))


def _tensor_seconds(fitted: StepParameters, runs: Figures) -> Floats:
    """A layer gathers and scatters its activations twice in each pass through it."""
    size, adjacent = runs.tokens * runs.hidden * runs.value_bytes, np.ones_like(runs.tensor)
    exchange = _gather_seconds(fitted, runs, size, runs.tensor, adjacent, fitted.tensor_between)
    return np.asarray(
        (8 + 4 * runs.recomputes_all) * (exchange + _latency_seconds(fitted, runs, runs.tensor, adjacent))
    )


def _context_seconds(fitted: StepParameters, runs: Figures) -> Floats:
    """The keys and the values go round in each pass, and their gradients come back."""
    size = 2 * runs.batch * runs.sequence_length * runs.kv_width / runs.tensor * runs.value_bytes
    exchange = _gather_seconds(fitted, runs, size, runs.context, runs.tensor)
    latency = _latency_seconds(fitted, runs, runs.context, runs.tensor)
    return np.asarray((3 + runs.recomputes_all) * (exchange + latency))


def _gathering_seconds(fitted: StepParameters, runs: Figures) -> Floats:
    """What a pass sends under ZeRO 3; or under ZeRO 2, which gathers the weights only once in a step."""
    exchange = _gather_seconds(fitted, runs, runs.held_parameters * runs.value_bytes, runs.shards, runs.tensor)
    latency = runs.stage_layers * _ring_seconds(fitted, runs)
    exchanges = np.select([runs.zero_stage == 3, runs.zero_stage == 2], [_GATHERS, 1 + 1 / runs.passes], 0)
    return np.asarray(exchanges * (exchange + latency))


def _gradient_seconds(fitted: StepParameters, runs: Figures) -> Floats:
    """Once in a step, the copies of the gradients are summed."""
    shards = np.where(runs.zero_stage >= 2, runs.shards, 1)
    copies, stride = runs.data * runs.context / shards, runs.tensor * shards
    size = fitted.gradient_size * runs.held_parameters * runs.value_bytes / shards
    exchange = _gather_seconds(fitted, runs, size, copies, stride, is_sum=True) + _latency_seconds(
        fitted, runs, copies, stride
    )
    return np.asarray(np.where(runs.zero_stage == 1, fitted.scattered_gradients + 1, 2) * exchange)


def _new_weights_seconds(fitted: StepParameters, runs: Figures) -> Floats:
    """Under ZeRO 1, each rank updates its own shard, and then all gather the others."""
    exchange = _gather_seconds(fitted, runs, runs.held_parameters * runs.value_bytes, runs.shards, runs.tensor)
    latency = runs.stage_layers * (fitted.sharded_update_seconds + _WEIGHTS_IN_LAYER * _ring_seconds(fitted, runs))
    is_sharded = (runs.zero_stage == 1) & (runs.shards > 1)
    return np.asarray(is_sharded * (fitted.exposed_weights * exchange + latency))


def _handing_on_seconds(fitted: StepParameters, runs: Figures) -> Floats:
    """A stage sends a micro-batch's activations on, and their gradients back."""
    size = 2 * runs.tokens * runs.hidden * runs.value_bytes / runs.tensor
    own_share = _between_bytes(fitted, runs) / runs.node_size
    bandwidth = np.where(runs.nodes > 1, own_share, fitted.inside * runs.inside_bytes)
    return np.asarray((runs.pipeline > 1) * runs.virtual_stages * (size / bandwidth + fitted.stage_seconds))
