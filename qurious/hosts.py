"""Joins the processes of a job, and passes small values among them through JAX's coordination service."""

import itertools
import json
import os
from collections.abc import Callable
from typing import Any, TypeVar

import jax

from qurious.errors import UserError

T = TypeVar("T")
HEARTBEAT_SECONDS = 60  # a dead host stops the others after this long
_FOREVER_MS = 365 * 24 * 3600 * 1000
_exchanges = itertools.count()


def join(address: str | None, count: int | None, index: int | None) -> None:
    """Joins the job that the flags name, or the one that Slurm or Cloud TPU started. Otherwise runs alone."""
    if jax.distributed.is_initialized():
        return
    if (address, count, index) != (None, None, None):
        if address is None or count is None or index is None or not 0 <= index < count:
            raise UserError(
                "give --coordinator_address, --process_count and --process_index together, "
                "with an index from 0 to one less than the count"
            )
        local = address.rpartition(":")[0] in ("localhost", "127.0.0.1", "[::1]")
        jax.distributed.initialize(
            address,
            count,
            index,
            cluster_detection_method="deactivate",
            coordinator_bind_address=address if local else None,
            heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
        )
    elif int(os.environ.get("SLURM_STEP_NUM_TASKS", "1")) > 1 or "," in os.environ.get("TPU_WORKER_HOSTNAMES", ""):
        jax.distributed.initialize(heartbeat_timeout_seconds=HEARTBEAT_SECONDS)


def count() -> int:
    return jax.process_count() if jax.distributed.is_initialized() else 1


def index() -> int:
    return jax.process_index() if jax.distributed.is_initialized() else 0


def is_leader() -> bool:
    return index() == 0


def gather(work: Callable[[], T]) -> list[T]:
    """Every host's result of `work`, through JSON, however long the slowest takes. All share a failure."""
    if count() == 1:
        return [work()]
    from orbax.checkpoint import multihost

    reply: dict[str, Any]
    try:
        reply = {"value": work()}
    except (UserError, OSError) as error:
        reply = {"error": str(error)}
    client, key = multihost.get_jax_distributed_client(), f"qurious/{next(_exchanges)}"
    client.key_value_set(f"{key}/{index()}", json.dumps(reply))
    replies = [json.loads(client.blocking_key_value_get(f"{key}/{host}", _FOREVER_MS)) for host in range(count())]
    client.wait_at_barrier(key, _FOREVER_MS)
    client.key_value_delete(f"{key}/{index()}")
    for reply in replies:
        if "error" in reply:
            raise UserError(reply["error"])
    return [reply["value"] for reply in replies]


def on_leader(work: Callable[[], T]) -> T:
    """Runs `work` on the first host while the others wait, and gives them all its result."""
    return gather(lambda: work() if is_leader() else None)[0]  # type: ignore[return-value]
