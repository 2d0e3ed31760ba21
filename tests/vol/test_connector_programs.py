"""Serial programs that select the connector through the environment."""

import os
import sys
import textwrap

import h5py
import numpy as np
import pytest
from connector_support import HERE, run, smooth, stored
from numpy.testing import assert_array_equal

PRELUDE = "import os, sys, h5py, numpy as np\nfrom connector_support import smooth\nvalues = smooth(2000, 1000)\n"


def python(connector, script, **variables):
    search = {"PYTHONPATH": os.pathsep.join([str(HERE), os.environ.get("PYTHONPATH", "")])}
    return connector.run(sys.executable, "-c", PRELUDE + textwrap.dedent(script), env=search | variables)


def test_the_example_script_needs_only_the_two_variables(tmp_path):
    variables = {name: value for name, value in os.environ.items() if name in ("HDF5_PLUGIN_PATH", "PATH")}
    variables |= {"HDF5_VOL_CONNECTOR": "hcompress", "XDG_CACHE_HOME": str(tmp_path), "HOME": str(tmp_path)}
    result = run([sys.executable, HERE.parents[1] / "examples/checkpoint.py", tmp_path / "x.h5"], env=variables)
    assert result.stderr == ""
    assert stored(tmp_path / "x.h5", "step 7").shape == (1024, 1024)


def test_the_configuration_can_follow_the_connectors_name(connector, tmp_path):
    named = connector.config.rename(tmp_path / "my settings.yaml")
    python(connector, "h5py.File('x.h5', 'w')['x'] = values", HDF5_VOL_CONNECTOR=f"hcompress config={named}")
    assert_array_equal(stored(tmp_path / "x.h5"), smooth(2000, 1000))


def test_calls_that_only_c_can_make(connector, hdf5):
    assert connector.run(hdf5.program("serial_cases")).stderr == ""


@pytest.mark.parametrize("format", ["earliest", "latest"])
def test_a_program_that_exits_without_closing(connector, tmp_path, hdf5, format):
    connector.run(hdf5.program("serial_cases"), f"exit_with_the_{format}_format")
    for name in ("open", "closed"):
        assert_array_equal(stored(tmp_path / "open.h5", name), np.arange(300000))


def test_a_forked_child_compresses_and_leaves_its_parents_data_alone(connector, tmp_path):
    python(
        connector,
        """
        with h5py.File("parent.h5", "w") as file:
            for step in range(4):
                file[str(step)] = values + step
                if (child := os.fork()) == 0:
                    assert np.array_equal(file[str(step)], values + step)
                    with h5py.File(f"child{step}.h5", "w") as own:
                        own["x"] = -values
                    os._exit(0)
                assert os.waitpid(child, 0)[1] == 0
            file.flush()
            file["3"][:] = values
            if (child := os.fork()) == 0:
                sys.exit()  # closes the inherited file
            assert os.waitpid(child, 0)[1] == 0
            assert np.array_equal(file["3"], values)
        """,
    )
    values = smooth(2000, 1000)
    for name, offset in zip("0123", (0, 1, 2, 0), strict=True):
        assert_array_equal(stored(tmp_path / "parent.h5", name), values + offset)
        assert_array_equal(stored(tmp_path / f"child{name}.h5"), -values)


def test_swmr_appends_reach_a_live_reader(connector, tmp_path):
    script = """
        import subprocess
        READER = '''if True:
            import sys, h5py
            dataset = h5py.File(sys.argv[1], swmr=True)["x"]
            for _ in sys.stdin:
                dataset.refresh()
                print(len(dataset), dataset[:].sum(dtype="f8"), flush=True)
        '''
        with h5py.File("x.h5", "w", libver="latest") as file:
            dataset = file.create_dataset("x", data=values[:5], maxshape=(None, 1000), chunks=(8, 1000))
            file.swmr_mode = True
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            with subprocess.Popen([sys.executable, "-c", READER, "x.h5"], **pipes) as reader:
                for rows in range(6, 60):
                    dataset.resize(rows, 0)
                    dataset[-1] = values[rows - 1]
                    dataset.flush()
                    print(file=reader.stdin, flush=True)
                    assert reader.stdout.readline().split() == [str(rows), str(values[:rows].sum(dtype="f8"))]
        """
    python(connector, script, HDF5_VOL_CONNECTOR="native")
    plain_size = (tmp_path / "x.h5").stat().st_size
    python(connector, script)
    assert_array_equal(stored(tmp_path / "x.h5"), smooth(2000, 1000)[:59])
    assert (tmp_path / "x.h5").stat().st_size <= plain_size + smooth(8, 1000).nbytes
    assert "open for SWMR" in connector.log.read_text()


@pytest.mark.skipif("HCOMPRESS_LONG_TESTS" not in os.environ, reason="takes 7 GiB of memory: set HCOMPRESS_LONG_TESTS")
def test_a_chunk_of_more_than_two_gibibytes(connector, path):
    size = 2**31 + 8
    with connector.open(path, "w") as file:
        dataset = file.create_dataset("x", (size,), "u1", chunks=(size,))
        dataset[-3:] = [1, 2, 3]
    with connector.open(path) as file:
        assert_array_equal(file["x"][-4:], [0, 1, 2, 3])
    with h5py.File(path) as file:
        assert 0 < file["x"].id.get_storage_size() < size / 100


def test_the_same_plugins_serve_h5py_on_hdf5_2(hdf5_2, tmp_path):
    modules = [HERE / f"test_connector_{name}.py" for name in ("datasets", "failures", "field_cases")]
    interpreter = hdf5_2.prefix / "bin/python"
    assert run([interpreter, "-c", "import h5py; print(h5py.version.hdf5_version)"]).stdout.startswith("2.")
    options = ["-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path}/inner"]
    run([interpreter, "-m", "pytest", *options, *modules], seconds=600)
