"""Do independent tasks on several cores, each in a fork with a server of its own."""

import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from rehearsal_pipeline.model.errors import EnvironmentFailure, RehearsalError
from rehearsal_pipeline.sandbox.pool import reusing_servers

T = TypeVar("T")
MAX_WORKERS = 4


def in_parallel(tasks: Sequence[Callable[[], T]]) -> list[T]:
    """Their results in order, or the error of the first that fails, as if one ran after another."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1  # where forking is safe
    count = min(len(tasks), cores, MAX_WORKERS)
    if count < 2:
        with reusing_servers():
            return [task() for task in tasks]
    context = multiprocessing.get_context("fork")
    taken, workers = context.Value("i", 0), {}
    try:
        for _ in range(count):
            ours, theirs = context.Pipe(duplex=False)
            workers[ours] = context.Process(target=_work, args=(tasks, taken, theirs))
            workers[ours].start()
            theirs.close()
        return _collect(list(workers), len(tasks))
    except BaseException:
        for worker in workers.values():
            worker.terminate()
        raise
    finally:
        for pipe, worker in workers.items():
            pipe.close()
            worker.join()


def _collect(pipes: list[Any], total: int) -> list[Any]:
    done: dict[int, tuple[Any, BaseException | None]] = {}
    results: list[Any] = []
    while len(results) < total:
        if len(results) in done:
            result, error = done.pop(len(results))
            if error:
                raise error
            results.append(result)
        elif not pipes:
            raise EnvironmentFailure("A process that checked a migration was killed.")
        else:
            ready: list[Any] = wait(pipes)
            for pipe in ready:
                try:
                    index, result, failure = pipe.recv()
                    done[index] = result, _rebuilt(*failure) if failure else None
                except (EOFError, OSError):
                    pipes.remove(pipe)
    return results


def _rebuilt(kind: type[Exception], text: str) -> Exception:
    """Without its constructor, which may want other arguments."""
    error = kind.__new__(kind)
    error.args = (text,)
    return error


def _work(tasks: Sequence[Callable[[], Any]], taken: Any, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets it too, and ends us
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with reusing_servers():
        while True:
            with taken.get_lock():
                index, taken.value = taken.value, taken.value + 1
            if index >= len(tasks):
                return
            try:
                pipe.send((index, tasks[index](), None))
            except RehearsalError as error:
                pipe.send((index, None, (type(error), str(error))))
            except OSError as error:
                pipe.send((index, None, (EnvironmentFailure, f"{error}.")))
            except Exception:
                pipe.send((index, None, (RuntimeError, traceback.format_exc())))


def _end_with_parent() -> None:
    """Even after `kill -9`. Each server then ends with this process."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
