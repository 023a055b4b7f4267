"""The three engines, the options that each handles, and the choice between them."""

from collections.abc import Sequence

from tutee._errors import InputError
from tutee.plasticity.engines.base import BATCH_WIDTH, Engine, EngineName, Start, Trainer
from tutee.plasticity.engines.compiled.trainer import CompiledTrainer
from tutee.plasticity.engines.plain import PlainTrainer
from tutee.plasticity.optional_jax import require_jax
from tutee.plasticity.options import OWN_DATA, OWN_NETWORK, SHAPES_AND_SETS, STARTS, THREE_TERM
from tutee.plasticity.parts import Parts

_EVERY_ENGINE = SHAPES_AND_SETS.plus(
    *OWN_DATA,
    *("batch", "label_noise", "stop_below", *STARTS, "frozen", "own_update"),
    *("weight_decay", "decay_probability", "input_dropout", "hidden_dropout"),
    *('norm = "layer_sum"', 'noise_mix = "authors"'),
)
_ASKS_THE_PARTS = _EVERY_ENGINE.plus("network", *OWN_NETWORK, "loss", "rule")


def _jax_trainers(starts: Sequence[Start]) -> Sequence[Trainer]:
    from tutee.plasticity.engines.batched import lanes

    return lanes(starts)


def _jax_attributes() -> dict[str, str]:
    import jax

    return {"jax_version": jax.__version__, "device": jax.default_backend()}


COMPILED = Engine(
    name="compiled",
    scope=_EVERY_ENGINE.plus(
        *('network = "linear"', 'network = "sigmoid"', 'network = "relu"', 'network = "tanh"'),
        *(*THREE_TERM, 'rule = "SGD"', 'rule = "Perturbation"', "rule.kind", "rule.size"),
        'loss = "cross_entropy"',
    ),
    trainers=lambda starts: [CompiledTrainer(*start) for start in starts],
    tiles_examples=True,
)
PLAIN = Engine(
    name="numpy",
    scope=_ASKS_THE_PARTS,
    trainers=lambda starts: [PlainTrainer(*start) for start in starts],
)
JAX = Engine(
    name="jax",
    scope=_ASKS_THE_PARTS,
    trainers=_jax_trainers,
    width=BATCH_WIDTH,
    needs_jax=True,
    attributes=_jax_attributes,
)
ENGINES = {engine.name: engine for engine in (COMPILED, PLAIN, JAX)}


def choose(parts: Parts, wanted: EngineName) -> Engine:
    """Return the engine that is asked for, or the best that handles the model; or refuse it."""
    words = dict.fromkeys(OWN_NETWORK, "An OwnModel")
    if (rule := parts.three_term) is not None:
        words["rule.direction"] = f"rule.direction of order {rule._order}"
    lacking = {name: parts.options.outside(each.scope, words) for name, each in ENGINES.items()}
    able = [name for name in ENGINES if not lacking[name]]
    if not able:
        fewest = min(lacking.values(), key=len)
        raise InputError(f"No engine handles {', '.join(fewest)}. Remove it from the model.")
    if wanted == "auto":
        uses_jax = parts.architecture.needs_jax or parts.rule._needs_jax_for is not None
        engine = JAX if uses_jax and JAX.name in able else ENGINES[able[0]]
    elif wanted in able:
        engine = ENGINES[wanted]
    else:
        choices = ", ".join(f'"{name}"' for name in able)
        raise InputError(f'{lacking[wanted][0]} needs engine = {choices} or "auto".')
    if engine.needs_jax and wanted != "auto":
        require_jax(f'engine = "{wanted}"')
    if parts.rule._needs_jax_for is not None:
        require_jax(parts.rule._needs_jax_for)
    return engine
