"""One step of beam search or sampling, for slots that each stand at their own position."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from qurious.decoding.options import Search

NEVER = -1e9
RUN = 128  # words; a Transformer's vocabulary is padded to a multiple
LogProbs = Float[Array, "slots beams vocabulary"]


class Hypotheses(NamedTuple):
    active: Bool[Array, " slots"]
    identity: Int[Array, " slots"]  # seeds an example's samples, wherever it is decoded
    position: Int[Array, " slots"]
    last: Int[Array, "slots beams"]  # the tokens to feed next
    parents: Int[Array, "slots beams"]  # the beams that they extend
    live: Int[Array, "slots beams steps"]
    live_scores: Float[Array, "slots beams"]
    done: Int[Array, "slots beams steps"]  # filled out with the end token
    done_scores: Float[Array, "slots beams"]


def begin(search: Search, identity: Int[Array, " slots"], steps: int, start: int, end: int) -> Hypotheses:
    shape = (len(identity), search.width)
    # Beams start equal, so only the first may branch; samples are independent.
    scores = jnp.where(search.sampling | (jnp.arange(search.width) == 0), 0.0, NEVER)
    empty = jnp.full((*shape, steps), end, jnp.int32)
    return Hypotheses(
        active=identity >= 0,
        identity=identity,
        position=jnp.zeros_like(identity),
        last=jnp.full(shape, start, jnp.int32),
        parents=jnp.zeros(shape, jnp.int32),
        live=empty,
        live_scores=jnp.broadcast_to(scores, shape).astype(jnp.float32),
        done=empty,
        done_scores=jnp.full(shape, NEVER, jnp.float32),
    )


def extend(search: Search, old: Hypotheses, log_probs: LogProbs, end: int, banned: tuple[int, ...]) -> Hypotheses:
    if banned:
        log_probs = jnp.where(jnp.isin(jnp.arange(log_probs.shape[-1]), jnp.array(banned)), NEVER, log_probs)
    new = (_sample if search.sampling else _beam)(search, old, _restrict(search, old, log_probs, end), end)
    new = new._replace(active=new.active & (old.position + 1 < old.live.shape[-1]), position=old.position + 1)
    return jax.tree.map(lambda a, b: jnp.where(old.active.reshape(-1, *[1] * (a.ndim - 1)), a, b), new, old)


def _restrict(search: Search, old: Hypotheses, log_probs: LogProbs, end: int) -> LogProbs:
    too_short = (old.position < search.min_length)[:, None, None] & (jnp.arange(log_probs.shape[-1]) == end)
    log_probs = jnp.where(too_short, NEVER, log_probs)
    if not (n := search.no_repeat_ngram):
        return log_probs
    # The token at step t is banned if the n - 1 tokens before it are the latest n - 1.
    steps = jnp.arange(old.live.shape[-1])
    repeats = jnp.broadcast_to((steps >= n - 1) & (steps < old.position[:, None, None]), old.live.shape)
    for back in range(1, n):
        latest = jnp.take_along_axis(old.live, (old.position - back)[:, None, None], axis=-1)
        repeats &= jnp.roll(old.live, back, axis=-1) == latest
    ban = jax.vmap(jax.vmap(lambda row, tokens: row.at[tokens].set(NEVER, mode="drop")))
    return ban(log_probs, jnp.where(repeats, old.live, log_probs.shape[-1]))


def _penalty(search: Search, length: Array | int) -> Array | float:
    return ((5 + length) / 6) ** search.length_penalty


def _pick(values: Array, chosen: Int[Array, "slots count"]) -> Array:
    return jnp.take_along_axis(values, chosen.reshape(*chosen.shape, *[1] * (values.ndim - 2)), axis=1)


def _append(old: Hypotheses, parents: Array, tokens: Array, end: int) -> tuple[Array, Array]:
    """The longer sequences, and which of them are complete."""
    steps, position = old.live.shape[-1], old.position[:, None]
    sequences = jnp.where(jnp.arange(steps) == position[..., None], tokens[..., None], _pick(old.live, parents))
    return sequences, (tokens == end) | (position == steps - 1)


def _top(values: Float[Array, "rows vocabulary"], count: int) -> tuple[Array, Array]:
    """`top_k`, eight times sooner on a CPU: it looks only in the `count` runs of words with the highest peaks."""
    rows, vocabulary = values.shape
    if vocabulary % RUN or vocabulary <= count * RUN:
        return jax.lax.top_k(values, count)
    runs = values.reshape(rows, -1, RUN)
    chosen = jax.lax.top_k(runs.max(-1), count)[1]
    best, places = jax.lax.top_k(_pick(runs, chosen).reshape(rows, -1), count)
    return best, _pick(chosen, places // RUN) * RUN + places % RUN


def _beam(search: Search, old: Hypotheses, log_probs: LogProbs, end: int) -> Hypotheses:
    slots, beams, vocabulary = log_probs.shape
    each = min(beams + 1, vocabulary)  # a beam ends in at most one way, so this leaves enough to go on with
    best, words = (x.reshape(slots, -1) for x in _top(log_probs.reshape(-1, vocabulary), each))
    scores, chosen = jax.lax.top_k(best + jnp.repeat(old.live_scores, each, axis=1), 2 * beams)
    parents, tokens = chosen // each, _pick(words, chosen)
    sequences, complete = _append(old, parents, tokens, end)

    possible = complete & (jnp.arange(2 * beams) < beams) & (scores > NEVER / 2)
    final = jnp.where(possible, scores / _penalty(search, old.position[:, None] + 1), NEVER)
    done_scores, kept = jax.lax.top_k(jnp.concatenate([old.done_scores, final], axis=1), beams)
    live_scores, going = jax.lax.top_k(jnp.where(complete, NEVER, scores), beams)
    # The search ends once no live beam could win by ending next. Going on to the length limit scored no better.
    bound = NEVER if beams == 1 else live_scores[:, 0] / _penalty(search, old.position + 2)
    return old._replace(
        active=done_scores[:, search.n_best - 1] <= bound,
        last=_pick(tokens, going),
        parents=_pick(parents, going),
        live=_pick(sequences, going),
        live_scores=live_scores,
        done=_pick(jnp.concatenate([old.done, sequences], axis=1), kept),
        done_scores=done_scores,
    )


def _sample(search: Search, old: Hypotheses, log_probs: LogProbs, end: int) -> Hypotheses:
    logits = log_probs / (search.temperature or 1.0)
    if search.top_k or search.top_p:
        ranked = jax.lax.top_k(logits, min(search.top_k or logits.shape[-1], logits.shape[-1]))[0]
        shares = jax.nn.softmax(ranked)
        inside = shares.cumsum(-1) - shares < (search.top_p or 2.0)
        logits = jnp.where(logits >= jnp.where(inside, ranked, jnp.inf).min(-1, keepdims=True), logits, -jnp.inf)

    def draw(identity: Array, position: Array, logits: Array) -> Array:
        key = jax.random.fold_in(jax.random.fold_in(jax.random.key(search.seed), identity), position)
        return jax.random.categorical(key, logits)

    tokens = jax.vmap(draw)(old.identity, old.position, logits)
    parents = jnp.broadcast_to(jnp.arange(search.width), tokens.shape)
    sequences, complete = _append(old, parents, tokens, end)
    scores = old.live_scores + jnp.take_along_axis(log_probs, tokens[..., None], axis=-1)[..., 0]
    ending = complete & (old.done_scores == NEVER)
    done_scores = jnp.where(ending, scores / _penalty(search, old.position[:, None] + 1), old.done_scores)
    return old._replace(
        active=(done_scores == NEVER).any(1),
        last=tokens,
        parents=parents,
        live=sequences,
        live_scores=scores,
        done=jnp.where(ending[..., None], sequences, old.done),
        done_scores=done_scores,
    )
