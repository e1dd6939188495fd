"""For a step with `for_each`, a worker reads the list, makes the items, and gathers the results."""

import msgspec

from jobworker.backends.outputs import unavailable
from jobworker.engine.border import ERROR_CHARACTERS
from jobworker.engine.inputs import Inputs
from jobworker.errors import InvalidSpec
from jobworker.job import Record
from jobworker.operations.outputs import MAX_OUTPUT_BYTES
from jobworker.redaction import excerpt
from jobworker.spec.for_each import checked_list
from jobworker.spec.references import read_expression, references_of
from jobworker.spec.workflow import MAX_LINKS
from jobworker.store import Store

# Other steps get their turn in between.
_ITEMS_A_CHUNK = 1000
_TOO_LARGE = (
    "the items' outputs are over 1 MiB together. Have each write to a file, and return little or nothing"
)


def advance_a_fan_out(store: Store) -> bool:
    """One chunk. Returns whether there may be more to do."""
    if not (claim := store.fan_outs.claim()):
        return False
    step = claim.record
    if claim.work == "read":
        _read_list(store, step, msgspec.json.decode(claim.text))
    elif claim.work == "make":
        values = msgspec.json.decode(claim.text, type=list)
        store.fan_outs.make_items(step, claim.made, values[claim.made : claim.made + _ITEMS_A_CHUNK])
    else:
        store.fan_outs.keep_results(step, _gathered(store, step))
    return True


def _read_list(store: Store, step: Record, source: object) -> None:
    expression = read_expression(source) if isinstance(source, str) else None
    ids = store.dependencies.after(step.id)
    inputs = Inputs(store, ids, references_of(expression, ids) if expression else ())
    try:
        values = checked_list(expression.strict(inputs.read) if expression else source, str(source))
        if len(values) * step.after > MAX_LINKS:
            raise InvalidSpec(
                f"its {len(values):,} items would each wait for {step.after:,} steps, which is over "
                f"{MAX_LINKS:,} entries in `after`. Put one step in between"
            )
        if len(msgspec.json.encode(values)) > 2 * MAX_OUTPUT_BYTES:
            raise InvalidSpec("its list is over 2 MiB. Pass large data by its path")
    except InvalidSpec as error:
        store.fan_outs.refuse(step, inputs.seen, excerpt(str(error), ERROR_CHARACTERS))
    else:
        store.fan_outs.keep_list(step, inputs.seen, values)


def _gathered(store: Store, step: Record) -> bytes:
    """Past the limit none is kept, since the rest could be taken for all of them."""
    results, size = [], 0
    for outputs in store.fan_outs.outputs_of_items(step):
        results.append(msgspec.Raw(text := msgspec.json.encode(outputs)))
        if (size := size + len(text) + 1) > MAX_OUTPUT_BYTES:
            return msgspec.json.encode({"results": unavailable(_TOO_LARGE)})
    return msgspec.json.encode({"results": results})
