"""Interruptions and deaths, on either side."""

import concurrent.futures
import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import espalier

ENDLESS = [f"the pilot waits {number} " * 40 for number in range(30_000)]
LONG_TRAINING = {"corpus": "sample", "tokenizer": "words", "train_words": 3000, "steps": 10**6, "threads": 1}


def members(session):
    """The live processes of a session."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, _, own = stat.read_text().rsplit(")", 1)[1].split()[:4]
        except OSError:
            continue
        found += [int(stat.parent.name)] if int(own) == session and state != "Z" else []
    return found


def children(parent):
    return [int(pid) for own in Path(f"/proc/{parent}/task").glob("*/children") for pid in own.read_text().split()]


def wait_until(is_so):
    deadline = time.monotonic() + 60
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def pid_of(model):
    return model._server.start()._process.pid


@pytest.fixture(autouse=True)
def heeded_signals():
    """A job in the background ignores Ctrl-C. The alarm turns a hang into a failure."""
    handlers = {signal.SIGINT: signal.default_int_handler, signal.SIGALRM: lambda *_: pytest.fail("The call hangs.")}
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    signal.alarm(120)
    yield
    signal.alarm(0)
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.fixture
def at_first_progress(monkeypatch):
    """Does something from another thread, once a call has shown that it is at work."""

    def arrange(action):
        update, is_done = espalier._display.Bars.update, threading.Event()

        def noticing(bars, news):
            update(bars, news)
            if news["unit"] in ("text", "step") and not is_done.is_set():
                is_done.set()
                threading.Thread(target=action).start()

        monkeypatch.setattr(espalier._display.Bars, "update", noticing)

    return arrange


def test_ctrl_c_stops_the_work_and_leaves_the_model_usable(llama, at_first_progress, capsys):
    expected, pid = list(llama.surprisal("a b").surprisal), pid_of(llama)
    at_first_progress(lambda: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        llama.surprisal(ENDLESS)
    assert members(pid) == []
    assert "/30000" in capsys.readouterr().err
    assert list(llama.surprisal("a b").surprisal) == expected


def test_ctrl_c_in_training_saves_a_checkpoint(work, at_first_progress):
    at_first_progress(lambda: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        espalier.train("tpt", outputs="stopped", **LONG_TRAINING)
    [run] = espalier.runs("stopped").itertuples()
    assert run.state == "stopped" and list(Path(run.folder).glob("checkpoints/*"))


@pytest.mark.parametrize("is_at_work", [True, False])
def test_a_dead_trainer_is_an_exception(llama, at_first_progress, is_at_work):
    pid = pid_of(llama)
    if is_at_work:
        at_first_progress(lambda: os.kill(pid, signal.SIGKILL))
    else:
        os.kill(pid, signal.SIGKILL)
    with pytest.raises(espalier.EspalierError, match=r"trainer was ended by signal 9 \(Killed\)"):
        llama.surprisal(ENDLESS)
    assert len(llama.surprisal("a b")) == 2


def test_a_dead_driver_takes_its_trainer_along(work, at_first_progress):
    before, killed = set(children(os.getpid())), []

    def kill():
        killed.extend(set(children(os.getpid())) - before)
        os.kill(killed[0], signal.SIGKILL)

    at_first_progress(kill)
    with pytest.raises(espalier.EspalierError, match="signal 9"):
        espalier.train("tpt", outputs="killed", **LONG_TRAINING)
    wait_until(lambda: members(killed[0]) == [])


@pytest.mark.parametrize(
    ("work_at_hand", "processes"),
    [
        ("os.fork() or (os.close(1), time.sleep(100)); print(flush=True); time.sleep(100)", 1),
        ("print(flush=True); model.surprisal([f'a b {n} ' * 40 for n in range(30_000)])", 1),
        (f"model.close(); print(flush=True); espalier.train('tpt', outputs='orphans', **{LONG_TRAINING})", 2),
    ],
)
def test_no_process_outlives_a_python_that_is_killed(llama, work_at_hand, processes):
    script = f"import espalier, os, sys, time; model = espalier.load(sys.argv[1]); {work_at_hand}"
    with subprocess.Popen(
        [sys.executable, "-c", script, llama.name], stdout=subprocess.PIPE, start_new_session=True
    ) as python:
        try:
            python.stdout.readline()
            wait_until(lambda: processes in [len(members(child)) for child in children(python.pid)])
            time.sleep(0.5)
            [leader] = [child for child in children(python.pid) if members(child)]
            python.kill()
            wait_until(lambda: members(leader) == [])
        finally:
            os.killpg(python.pid, signal.SIGKILL)


def test_closing_or_forgetting_a_model_ends_its_process(llama):
    with espalier.load(llama.name) as model:
        closed = pid_of(model)
    forgotten = pid_of(model)
    assert (members(closed), members(forgotten)) == ([], [forgotten])
    del model
    gc.collect()
    assert members(forgotten) == []


def test_threads_forks_and_another_folder_get_their_own_answers(planted, monkeypatch, tmp_path):
    relative = espalier.load(os.path.relpath(planted.name))
    monkeypatch.chdir(tmp_path)
    relative.close()
    sentences = ["the " * count for count in range(1, 9)]
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        assert [len(one) for one in threads.map(relative.surprisal, sentences)] == list(range(1, 9))
    pid = pid_of(relative)
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as forks:
        assert [len(one) for one in forks.map(relative.surprisal, sentences[:2])] == [1, 2]
    assert len(relative.surprisal("the")) == 1 and pid_of(relative) == pid
