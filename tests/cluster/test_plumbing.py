import io
import os
import shutil
import signal
import socket
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import dask
import psutil
import pytest

from stepsmith.cluster import Archive, dispatch
from stepsmith.cluster.archives import unpack
from stepsmith.errors import InputError, UnfinishedError
from tests.cluster import chores
from tests.cluster.machines import REPOSITORY, Machines, until


@pytest.fixture
def impatient():
    with dask.config.set({"distributed.scheduler.no-workers-timeout": "0.2s"}):
        yield


def have_ended(processes):
    def is_alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False

    return not any(map(is_alive, processes))


def test_an_absent_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(dispatch, "SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(UnfinishedError, match=f"no Dask scheduler answers at {address}"):
            chores.run(address, "a")
        with pytest.raises(InputError, match=r"distributed\.comm\.tls"):
            chores.run(address.replace("tcp", "tls"), "a")


@pytest.mark.parametrize("address", ["", "127.0.0.1", "post://127.0.0.1:1"])
def test_a_bad_address_is_bad_input(address):
    with pytest.raises(InputError, match="tcp://HOST:8786"):
        chores.run(address, "a")


def test_a_failed_connection_leaves_no_client_to_hold_up_the_exit():
    script = "from tests.cluster.chores import run; run('tcp://127.0.0.1:', 'a')"
    ended = subprocess.run(
        [sys.executable, "-c", script], cwd=REPOSITORY, capture_output=True, text=True
    )
    assert ended.stderr.strip().endswith("Write it like tcp://HOST:8786.")


def test_a_missing_extra_gives_its_install_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"pip install .*\[cluster\]"):
        chores.run("tcp://127.0.0.1:1", "a")


def test_a_late_worker_gets_the_work_and_outlives_a_crash(machines, tmp_path):
    with ThreadPoolExecutor() as pool:
        results = pool.submit(chores.run, machines.address, *"abc")
        (worker,) = machines.add(threads=2, FOLDER=str(tmp_path), OPENAI_API_KEY="sk-workers")
        assert results.result() == {"a": "A", "b": "B", "c": "C"}
    with pytest.raises(UnfinishedError, match=r"'crash' was lost 3 times.* status 7"):
        chores.run(machines.address, "crash")
    with pytest.raises(RuntimeError, match=r"ValueError: \*\*\*"):
        chores.run(machines.address, "tell")
    # The other tests rest on this: a worker cannot look at the client's files.
    with pytest.raises(RuntimeError, match="on another machine"):
        chores.run(machines.address, "read")
    assert machines.trespasses.read_text().startswith("os.listdir")
    machines.trespasses.write_text("")
    assert not worker.leftovers()


def test_when_all_workers_die_the_results_so_far_stand(machines, impatient):
    (worker,) = machines.add()
    results = {}
    with pytest.raises(UnfinishedError, match="has had no worker"):
        chores.run(machines.address, "a", "kill the worker", "b", results=results)
    assert results == {"a": "A"}
    until(lambda: not worker.leftovers())


def test_workers_without_this_stepsmith_are_left_out(machines, monkeypatch):
    other = machines.folder / "other"
    shutil.copytree(REPOSITORY / "stepsmith", other / "stepsmith")
    (other / "stepsmith" / "later.py").write_text("ADDED = True\n")
    machines.add(first_on_path=[other])
    with pytest.raises(InputError, match=r"no worker .* it has Stepsmith .*, and this is"):
        chores.run(machines.address, "a")
    shutil.rmtree(other / "stepsmith" / "cluster")
    with pytest.raises(InputError, match=r"cannot start Stepsmith .*No module named"):
        chores.run(machines.address, "a")
    machines.add()
    assert chores.run(machines.address, *"abc") == {"a": "A", "b": "B", "c": "C"}


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
def test_workers_clear_up_whichever_end_goes(tmp_path):
    with closing(Machines(tmp_path, forbidden=tmp_path / "client")) as machines:
        (worker,) = machines.add()
        script = f"from tests.cluster.chores import run; run({machines.address!r}, 'hang')"
        for end, said in [
            (lambda client: client.send_signal(signal.SIGINT), "KeyboardInterrupt"),
            (lambda client: client.kill(), ""),
            (lambda client: machines.scheduler.kill(), "lost the scheduler"),
        ]:
            with subprocess.Popen(
                [sys.executable, "-c", script], cwd=REPOSITORY, stderr=subprocess.PIPE, text=True
            ) as client:
                until(lambda: len(worker.children()) == 2)
                at_work = worker.children()
                assert worker.leftovers()
                end(client)
                assert said in client.communicate(timeout=60)[1]
            until(lambda at_work=at_work: have_ended(at_work) and not worker.leftovers())


def unpacked(archive, folder):
    stream = io.BytesIO()
    while chunk := archive.chunk(stream.tell()):
        stream.write(chunk)
    stream.seek(0)
    folder.mkdir()
    unpack(stream, folder)
    return folder


@pytest.mark.parametrize("compress", [True, False])
def test_files_arrive_as_they_were(tmp_path, compress):
    file = tmp_path / "in" / "é a" / "run.sh"
    file.parent.mkdir(parents=True)
    file.write_bytes(os.urandom(5 * 2**20))
    file.chmod(0o755)
    with Archive(compress=compress) as archive:
        archive.add_all(tmp_path / "in", [file])
        copy = unpacked(archive, tmp_path / "out") / "é a" / "run.sh"
    assert copy.read_bytes() == file.read_bytes()
    assert copy.stat().st_mode == file.stat().st_mode
    assert copy.stat().st_mtime_ns == file.stat().st_mtime_ns


@pytest.mark.skipif(sys.platform == "win32", reason="makes links")
@pytest.mark.parametrize("name", ["../kept", "{outside}/kept", "folder/kept", "file", "a/../.."])
def test_nothing_is_unpacked_outside_the_folder(tmp_path, name):
    (tmp_path / "kept").write_text("mine")
    with Archive() as archive:
        archive.add_link("folder", str(tmp_path))
        archive.add_link("file", str(tmp_path / "kept"))
        archive.add_empty(name.format(outside=tmp_path))
        with pytest.raises((InputError, FileExistsError, tarfile.TarError)):
            unpacked(archive, tmp_path / "out")
    assert (tmp_path / "kept").read_text() == "mine"
