"""The networks of a plan, forward and backward, for every slot of a pool. `step` points at one `plan.Step`."""

from typing import NamedTuple

import triton
import triton.language as tl

from emb2emb_fast.ops.triton.dense import plan
from emb2emb_fast.ops.triton.dense.activations import activate
from emb2emb_fast.ops.triton.dense.pool import CHUNK, SLOTS, Pool, columns, element, fields, tile

_CLASSIFIER_STEPS, _ALL_STEPS = fields(plan.Header, "classifier_steps all_steps")
_KIND, _WIDTH, _SOURCE_WIDTH, _SOURCE, _VALUE = fields(plan.Step, "kind width source_width source value")
_GRADIENT, _SLOPES, _FUNCTION, _SLOPE = fields(plan.Step, "gradient slopes function slope")
_WEIGHT, _TRANSPOSED, _BIAS, _OTHER = fields(plan.Step, "weight transposed bias other")
_STATISTICS, _CENTERED, _SHARE, _EPSILON, _FLOOR = fields(plan.Step, "statistics centered share epsilon floor")
_SOURCE_SINK, _OTHER_SINK = fields(plan.Step, "source_gradient other_gradient")
_HEADER_SIZE = tl.constexpr(len(plan.Header._fields))
_STEP_SIZE = tl.constexpr(len(plan.Step._fields))
_THIN_PRODUCT = tl.constexpr(plan.THIN_PRODUCT)
_POINTWISE = tl.constexpr(plan.POINTWISE)
_DEPTH = tl.constexpr(plan.DEPTH)


class Networks(NamedTuple):
    steps: tl.tensor
    parameters: tl.tensor
    classifier_steps: tl.tensor
    all_steps: tl.tensor


@triton.jit
def read_networks(table_ptr: tl.tensor, parameters_ptr: tl.tensor) -> Networks:
    classifier_steps = tl.load(table_ptr + _CLASSIFIER_STEPS)
    all_steps = tl.load(table_ptr + _ALL_STEPS)
    return Networks(table_ptr + _HEADER_SIZE, parameters_ptr, classifier_steps, all_steps)


@triton.jit
def outputs(networks: Networks, stop: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """The place and the number of the outputs of the network whose steps end before `stop`."""
    step = networks.steps + (stop - 1) * _STEP_SIZE
    return tl.load(step + _VALUE), tl.load(step + _WIDTH)


@triton.jit
def forward(pool: Pool, networks: Networks) -> None:
    """From each slot's x to the outputs of both networks."""
    for number in range(networks.all_steps):
        step = networks.steps + number * _STEP_SIZE
        kind = tl.load(step + _KIND)
        width = tl.load(step + _WIDTH)
        source = tl.load(step + _SOURCE)
        depth = tl.load(step + _SOURCE_WIDTH)
        weight = tl.load(step + _WEIGHT)
        other = tl.load(step + _OTHER)
        mean = tl.zeros([SLOTS], tl.float32)
        factor = tl.full([SLOTS], 1, tl.float32)
        if tl.load(step + _STATISTICS) >= 0:
            mean, factor = _measure(pool, step)

        for chunk in range(tl.cdiv(width, CHUNK)):
            if kind == _POINTWISE:
                y = (tl.load(tile(pool, source + chunk)) - mean[:, None]) * factor[:, None]
                y = y * _parameter(networks, weight, chunk, width, 1.0)
                y += tl.load(tile(pool, other + chunk), other >= 0, 0)
            elif kind == _THIN_PRODUCT:
                y = _thin_product(pool, networks, weight, width, source, depth)
            else:
                y = _product(pool, networks, weight, chunk, width, source, depth)
            y += _parameter(networks, tl.load(step + _BIAS), chunk, width, 0.0)

            function = tl.load(step + _FUNCTION)
            if function >= 0:
                y, slopes = activate(y, function, _number(step + _SLOPE))
                tl.store(tile(pool, tl.load(step + _SLOPES) + chunk), slopes)
            tl.store(tile(pool, tl.load(step + _VALUE) + chunk), tl.where(columns(chunk) < width, y, 0))
        tl.debug_barrier()


@triton.jit
def backward(
    pool: Pool, networks: Networks, of_classifier: tl.tensor, seeds: tl.tensor, only: tl.tensor, factor: tl.tensor
) -> None:
    """One network's gradient at x, into the vector GRADIENT for the classifier and SIDE for the discriminator.

    At the outputs it is `factor` times the value at `seeds`, or `factor` at the output `only` if that is not negative.
    """
    first = tl.where(of_classifier, 0, networks.classifier_steps)
    stop = tl.where(of_classifier, networks.classifier_steps, networks.all_steps)
    last = networks.steps + (stop - 1) * _STEP_SIZE
    count, last_slopes = tl.load(last + _WIDTH), tl.load(last + _SLOPES)
    for chunk in range(tl.cdiv(count, CHUNK)):
        column = columns(chunk)
        seed = tl.load(tile(pool, seeds + chunk), (column < count) & (only < 0), 0) + (column == only).to(tl.float32)
        seed *= factor[:, None] * tl.load(tile(pool, last_slopes + chunk), last_slopes >= 0, 1)
        tl.store(tile(pool, tl.load(last + _GRADIENT) + chunk), tl.where(column < count, seed, 0))
    tl.debug_barrier()

    for count_back in range(stop - first):
        step = last - count_back * _STEP_SIZE
        kind = tl.load(step + _KIND)
        width = tl.load(step + _WIDTH)
        gradient = tl.load(step + _GRADIENT)
        source_width = tl.load(step + _SOURCE_WIDTH)
        is_norm = tl.load(step + _STATISTICS) >= 0
        for role in range(1 + (tl.load(step + _OTHER) >= 0).to(tl.int32)):
            sink = step + _SOURCE_SINK + role * (_OTHER_SINK - _SOURCE_SINK)
            if is_norm:
                _through_norm(pool, step, sink)
            else:
                for chunk in range(tl.cdiv(source_width, CHUNK)):
                    if kind == _POINTWISE:
                        scale = _parameter(networks, tl.load(step + _WEIGHT), chunk, width, 1.0)
                        term = tl.load(tile(pool, gradient + chunk)) * scale
                    else:
                        term = _product(
                            pool, networks, tl.load(step + _TRANSPOSED), chunk, source_width, gradient, width
                        )
                    _deliver(pool, sink, chunk, source_width, term)
            tl.debug_barrier()


@triton.jit
def _number(field: tl.tensor) -> tl.tensor:
    return tl.load(field).to(tl.float32, bitcast=True)


@triton.jit
def _parameter(
    networks: Networks, place: tl.tensor, chunk: tl.tensor, width: tl.tensor, default: tl.tensor
) -> tl.tensor:
    """[1, CHUNK] of a vector, or `default` if there is none."""
    column = columns(chunk)
    return tl.load(networks.parameters + place * _DEPTH + column, (place >= 0) & (column < width), default)


@triton.jit
def _product(
    pool: Pool,
    networks: Networks,
    matrix: tl.tensor,
    chunk: tl.tensor,
    width: tl.tensor,
    source: tl.tensor,
    depth: tl.tensor,
) -> tl.tensor:
    """One chunk of a matrix [width, depth] times each slot's value at `source`.

    The matrix is the left operand, since Hopper's products need 64 rows on that side and only 8 columns on the other.
    """
    unit = tl.arange(0, CHUNK) + chunk * CHUNK
    k = tl.arange(0, _DEPTH)
    strides = tl.cdiv(depth, _DEPTH)
    weights = networks.parameters + ((matrix + unit * strides) * _DEPTH)[:, None] + k[None, :]
    values = pool.memory + source * (SLOTS * CHUNK) + (tl.arange(0, SLOTS)[None, :] * CHUNK + k[:, None])
    total = tl.zeros([CHUNK, SLOTS], tl.float32)
    for stride in range(strides):
        ahead = stride * _DEPTH + stride // (CHUNK // _DEPTH) * ((SLOTS - 1) * CHUNK)  # over the other slots' rows
        weight = tl.load(weights + stride * _DEPTH, (unit < width)[:, None], 0)
        total = tl.dot(weight, tl.load(values + ahead), total, input_precision="tf32x3")
    return tl.trans(total)


@triton.jit
def _thin_product(
    pool: Pool, networks: Networks, matrix: tl.tensor, width: tl.tensor, source: tl.tensor, depth: tl.tensor
) -> tl.tensor:
    result = tl.zeros([SLOTS, CHUNK], tl.float32)
    for unit in range(width):
        total = tl.zeros([SLOTS], tl.float32)
        row = matrix + unit * tl.cdiv(depth, _DEPTH)
        for chunk in range(tl.cdiv(depth, CHUNK)):
            total += tl.sum(tl.load(tile(pool, source + chunk)) * _parameter(networks, row, chunk, depth, 0.0), 1)
        result = tl.where(columns(0) == unit, total[:, None], result)
    return result


@triton.jit
def _deliver(pool: Pool, sink: tl.tensor, chunk: tl.tensor, width: tl.tensor, term: tl.tensor) -> None:
    """Adds to the gradient of a step's input, through that input's own activation."""
    places = tile(pool, tl.load(sink) + chunk)
    slopes = tl.load(sink + 1)
    adds = tl.load(sink + 2) != 0
    term = term * tl.load(tile(pool, slopes + chunk), slopes >= 0, 1) + tl.load(places, adds, 0)
    tl.store(places, tl.where(columns(chunk) < width, term, 0))


@triton.jit
def _measure(pool: Pool, step: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """What a norm takes from each slot's value, and what it multiplies the rest by. Both are kept for the gradient."""
    source = tl.load(step + _SOURCE)
    width = tl.load(step + _WIDTH)
    statistics = tl.load(step + _STATISTICS)
    mean = tl.zeros([SLOTS], tl.float32)
    square = tl.zeros([SLOTS], tl.float32)
    for chunk in range(tl.cdiv(width, CHUNK) * tl.load(step + _CENTERED)):
        mean += tl.sum(tl.load(tile(pool, source + chunk)), 1)
    mean /= width
    for chunk in range(tl.cdiv(width, CHUNK)):
        y = tl.where(columns(chunk) < width, tl.load(tile(pool, source + chunk)) - mean[:, None], 0)
        square += tl.sum(y * y, 1)

    share, floor = _number(step + _SHARE), _number(step + _FLOOR)
    size = tl.sqrt(share * square + _number(step + _EPSILON))
    factor = 1 / tl.where(size < floor, floor, size)
    tl.store(element(pool, statistics, 0), mean)
    tl.store(element(pool, statistics, 1), factor)
    tl.store(
        element(pool, statistics, 2), tl.where(size < floor, 0, share)
    )  # how far the size takes part in the gradient
    return mean, factor


@triton.jit
def _through_norm(pool: Pool, step: tl.tensor, sink: tl.tensor) -> None:
    source = tl.load(step + _SOURCE)
    gradient = tl.load(step + _GRADIENT)
    width = tl.load(step + _WIDTH)
    statistics = tl.load(step + _STATISTICS)
    mean = tl.load(element(pool, statistics, 0))[:, None]
    factor = tl.load(element(pool, statistics, 1))[:, None]
    total = tl.zeros([SLOTS], tl.float32)
    along = tl.zeros([SLOTS], tl.float32)
    for chunk in range(tl.cdiv(width, CHUNK)):
        upstream = tl.load(tile(pool, gradient + chunk))
        total += tl.sum(upstream, 1)
        along += tl.sum(upstream * ((tl.load(tile(pool, source + chunk)) - mean) * factor), 1)
    shift = total * tl.load(step + _CENTERED) / width
    along *= tl.load(element(pool, statistics, 2))

    for chunk in range(tl.cdiv(width, CHUNK)):
        normalized = (tl.load(tile(pool, source + chunk)) - mean) * factor
        term = factor * (tl.load(tile(pool, gradient + chunk)) - shift[:, None] - along[:, None] * normalized)
        _deliver(pool, sink, chunk, width, term)
