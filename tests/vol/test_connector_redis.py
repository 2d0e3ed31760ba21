"""A Redis server as a tier."""

import json
import signal

import pytest
from connector_support import THROUGH_CONNECTOR, noise, program, run, smooth, stored
from numpy.testing import assert_array_equal
from redis_server import RedisServer

import hcompress

VALUES = smooth(1500, 1000)
PASSWORD = "pa55 w@rd/#"


@pytest.fixture
def server():
    """Every test ends with the check that it is empty again."""
    with RedisServer() as server:
        yield server
        assert server.keys() == []


def configure(connector, url, *, with_disk=False, tier=None, **settings):
    tiers = [{"name": "kv", "url": url, "capacity": "64MiB", "bandwidth": "2GB/s"} | (tier or {})]
    tiers += [{"name": "disk", "path": str(connector.tiers), "capacity": "64MiB", "bandwidth": "1GB/s"}] * with_disk
    connector.configure(**{"tiers": tiers, "drain": "manual"} | settings)


def write(path, env=None):
    return program("h5py.File(sys.argv[1], 'w')['x'] = smooth(1500, 1000)", path, env=THROUGH_CONNECTOR | (env or {}))


def status():
    return json.loads(run(["hcompress", "status", "--json"]).stdout)


def require_drain(path, values=VALUES):
    run(["hcompress", "drain", path])
    assert_array_equal(stored(path), values)


def test_a_server_holds_data_until_it_is_drained(connector, server, path):
    configure(connector, server.url)
    write(path)
    (file,) = status()["files"]
    assert file["tiers"] == {"kv": file["bytes"]} and file["bytes"] > 100_000
    with pytest.raises(OSError, match="hcompress drain"):
        stored(path)
    program("assert (h5py.File(sys.argv[1])['x'][()] == smooth(1500, 1000)).all()", path, env=THROUGH_CONNECTOR)
    require_drain(path)


@pytest.mark.parametrize("lost", ["server", "disk"])
def test_either_replica_completes_the_file(connector, server, path, lost):
    configure(connector, server.url, with_disk=True, replicas=2)
    write(path)
    assert status()["files"][0]["tiers"].keys() == {"kv", "disk"}
    if lost == "server":
        server.kill()
    for file in connector.staged_files() * (lost == "disk"):
        file.unlink()
    require_drain(path)
    if lost == "server":
        server.start()


@pytest.mark.parametrize("mishap", ["dies", "restarts", "freezes", "fills"])
@pytest.mark.parametrize("drain", ["close", "manual"])
def test_a_writer_carries_on_without_the_server(connector, server, path, mishap, drain):
    configure(connector, server.url, with_disk=True, replicas=2, drain=drain)
    with connector.open(path, "w") as file:
        file.create_dataset("x", VALUES.shape, VALUES.dtype)[:700] = VALUES[:700]
        file.flush()
        if mishap == "fills":
            server.ask("config", "set", "maxmemory", "1")
        elif mishap == "freezes":
            server.process.send_signal(signal.SIGSTOP)
        else:
            server.kill()
        if mishap == "restarts":
            server.start()
        file["x"][700:] = VALUES[700:]
    if mishap in ("dies", "freezes"):
        server.kill()
        server.start()
    require_drain(path)


def test_the_loss_of_the_only_copy_is_reported(connector, server, path):
    configure(connector, server.url)
    write(path)
    server.kill()
    result = run(["hcompress", "drain", path], check=False)
    server.start()
    assert result.returncode == 1 and "/x[" in result.stderr and "NOT complete" in result.stdout
    run(["hcompress", "drain", "--discard", path])


def test_a_server_that_may_evict_is_refused(connector, path):
    with RedisServer("--maxmemory-policy", "allkeys-lru") as server:
        configure(connector, server.url)
        write(path)
        assert server.keys() == []
        assert "maxmemory-policy" in status()["tiers"][0]["problem"]
    assert_array_equal(stored(path), VALUES)


def test_data_that_the_server_has_no_room_for_is_drained(connector, path):
    values = noise(24 << 20)
    with RedisServer("--maxmemory", "8mb") as server:
        configure(connector, server.url)
        with connector.open(path, "w") as file:
            file["x"] = values
        require_drain(path, values)
        assert server.keys() == []


@pytest.mark.parametrize("source", ["url", "environment", "wrong"])
def test_a_password_is_written_nowhere(connector, path, monkeypatch, source):
    monkeypatch.setenv("HCOMPRESS_LOG", f"debug:{connector.log}")
    with RedisServer(password="another" if source == "wrong" else PASSWORD) as server:
        url = server.url + "?password=pa55%20w%40rd%2F%23" * (source != "environment")
        if source == "environment":
            monkeypatch.setenv("HCOMPRESS_REDIS_PASSWORD", PASSWORD)
        configure(connector, url, with_disk=True, replicas=2)
        said = [write(path), run(["hcompress", "status"]), run(["hcompress", "status", "--json"])]
        assert bool(server.keys()) == (source != "wrong")
        assert ("WRONGPASS" in said[1].stdout) == (source == "wrong")
        for file in [path, connector.log, connector.report, *connector.staged_files()]:
            assert b"pa55" not in file.read_bytes()
        assert "pa55" not in str([(one.stdout, one.stderr) for one in said]) + str(server.keys())
        require_drain(path)


def test_prefixes_keep_jobs_apart(connector, server, tmp_path):
    server.ask("set", "theirs", "kept")
    for prefix in ("a", "ab"):
        configure(connector, server.url, tier={"prefix": prefix})
        write(tmp_path / prefix)
    assert {key.split(":")[0] for key in server.keys()} == {"a", "ab", "theirs"}  # noqa: SIM118
    for prefix in ("a", "ab"):
        configure(connector, server.url, tier={"prefix": prefix})
        assert [file["file"] for file in status()["files"]] == [str(tmp_path / prefix)]
        require_drain(tmp_path / prefix)
    assert server.ask("getdel", "theirs") == "kept"


def test_hot_data_is_read_from_the_server(connector, server, path):
    configure(connector, server.url, hot_data={"after_reads": 2})
    program("h5py.File(sys.argv[1], 'w')['x'] = smooth(1500, 1000)", path)
    for _ in range(3):
        connector.log.write_text("")
        program("assert (h5py.File(sys.argv[1])['x'][()] == smooth(1500, 1000)).all()", path, env=THROUGH_CONNECTOR)
    assert f"{VALUES.nbytes} bytes were read from hot replicas" in connector.log.read_text()
    run(["hcompress", "drain", "--discard-hot"])


def test_named_buffers_live_in_the_server(connector, server):
    configure(connector, server.url)
    for values in (VALUES[:100], VALUES):
        hcompress.put("step 7", values)
    assert server.keys()
    program("import hcompress; assert (hcompress.get('step 7') == smooth(1500, 1000)).all()")
    hcompress.remove("step 7")
