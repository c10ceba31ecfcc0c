"""Joins the processes of a job, and passes small values among them through JAX's coordination service."""

import atexit
import contextlib
import itertools
import json
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
from jax._src import clusters
from jax._src.distributed import global_state

from qurious import console
from qurious.errors import UserError

T = TypeVar("T")
HEARTBEAT_SECONDS = 60  # a dead host stops the others after this long
GRACE_SECONDS = 15  # a host that has failed waits this long for the others to hear of it
_FOREVER_SECONDS = 365 * 24 * 3600
_exchanges = itertools.count()


class _Shared(UserError):
    """A failure that every host knows of."""


def join(address: str | None, count: int | None, index: int | None) -> None:
    """Joins the job that the flags name, or the one that Slurm or Cloud TPU started. Otherwise runs alone."""
    if jax.distributed.is_initialized():
        return
    options: dict[str, Any] = {"cluster_detection_method": "deactivate", "heartbeat_timeout_seconds": HEARTBEAT_SECONDS}
    if (address, count, index) != (None, None, None):
        host, _, port = (address or "").rpartition(":")
        if not (host and port.isdigit()) or count is None or index is None or not 0 <= index < count:
            raise UserError(
                "give --coordinator_address HOST:PORT, --process_count and --process_index together, "
                "with an index from 0 to one less than the count"
            )
        if host in ("localhost", "127.0.0.1", "[::1]"):
            options["coordinator_bind_address"] = address  # the default is every interface
    elif method := cluster():
        options["cluster_detection_method"] = method
    else:
        return
    jax.config.update("jax_enable_preemption_service", False)  # see `catch_sigterm`
    jax.distributed.initialize(address, count, index, **options)
    atexit.register(_leave)
    _reserve_stdout()


def cluster() -> str | None:
    """JAX's name for what started this process as one of several. Only a TPU VM asks its metadata server."""
    if int(os.environ.get("SLURM_STEP_NUM_TASKS", "1")) > 1:
        return clusters.SlurmCluster.name
    if os.environ.get("TPU_WORKER_HOSTNAMES") == "localhost":  # a notebook, which may have no metadata server
        return None
    tpu = next((kind for kind in (clusters.GkeTpuCluster, clusters.GceTpuCluster) if kind.is_env_present()), None)
    return tpu.name if tpu and tpu.get_process_count() > 1 else None


def catch_sigterm() -> None:
    """Hands SIGTERM to JAX's preemption service. Until there is something to save, it should simply end us."""
    if global_state.preemption_sync_manager is None:
        jax.config.update("jax_enable_preemption_service", True)
        global_state.initialize_preemption_sync_manager()


def count() -> int:
    return global_state.num_processes


def index() -> int:
    return global_state.process_id


def is_leader() -> bool:
    return index() == 0


def say(message: str) -> None:
    """Once for the whole job."""
    if is_leader():
        console.say(message)


def gather(work: Callable[[], T]) -> list[T]:
    """Every host's result of `work`, through JSON, however long the slowest takes. All share a failure."""
    if count() == 1:
        return [work()]
    jax.devices()  # their first use waits for every host, so it must not fall in one host's work
    own: dict[str, Any]
    try:
        own = {"value": work()}
    except (UserError, OSError) as error:
        own = _failure(error)
    replies = _exchange(own)
    for reply in replies:
        if "error" in reply:
            raise _Shared(reply["error"])
    return [reply["value"] for reply in replies]


def on_leader(work: Callable[[], T]) -> T:
    """Runs `work` on the first host while the others wait, and gives them all its result."""
    return gather(lambda: work() if is_leader() else None)[0]  # type: ignore[return-value]


@contextlib.contextmanager
def together() -> Iterator[None]:
    """Ends the job if this host fails. The others may be stuck in a collective, which only our exit breaks."""
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        if count() > 1 and not isinstance(error, _Shared):
            try:
                _exchange(_failure(error), GRACE_SECONDS)
            except jax.errors.JaxRuntimeError:
                expected = isinstance(error, UserError | OSError)
                console.say(f"qurious: {error}" if expected else "".join(traceback.format_exception(error)))
                os._exit(1)  # a clean exit would wait for them
        raise


def _reserve_stdout() -> None:
    """Gloo and NCCL chatter on standard output, where results go. Only Python's own stream stays there."""
    sys.stdout.flush()
    sys.stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors)
    os.dup2(2, 1)


def _failure(error: BaseException) -> dict[str, Any]:
    return {"error": ("" if is_leader() else f"host {index()}: ") + (str(error) or type(error).__name__)}


def _leave() -> None:
    """Waits for hosts that still have work, such as scoring, and fails those that wait for this one."""
    farewell = {"left": True, "error": f"host {index()} has ended early; see its messages"}
    while not all("left" in reply for reply in _exchange(farewell)):
        pass


def _exchange(reply: dict[str, Any], seconds: int = _FOREVER_SECONDS) -> list[dict[str, Any]]:
    client: Any = global_state.client
    number = next(_exchanges)
    client.key_value_set(f"qurious/{number}/{index()}", json.dumps(reply))
    replies = [client.blocking_key_value_get(f"qurious/{number}/{host}", seconds * 1000) for host in range(count())]
    client.key_value_delete(f"qurious/{number - 1}/{index()}")  # whoever has replied to this one has read that
    return list(map(json.loads, replies))
