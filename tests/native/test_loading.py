"""Where the kernels can load, and the store of their machine code."""

import ctypes

import jax
import pytest

from ttsphere.errors import InputError
from ttsphere.native import objects, xla
from ttsphere.native.builder import instruction_set
from ttsphere.native.kernel import unavailable

reason = unavailable.__wrapped__


@pytest.mark.short
def test_the_kernels_load_here():
    assert unavailable() is None


@pytest.mark.parametrize("version", [(1, 0), (0, 99)])
def test_another_interface_version_is_the_reason(monkeypatch, version):
    monkeypatch.setattr(xla, "VERSION", version)
    assert "written for version {}.{} ".format(*version) in reason()


@pytest.mark.short
def test_xla_hears_the_version_that_the_handler_was_written_for(monkeypatch):
    monkeypatch.setattr(xla, "VERSION", (0, 0))  # older than any that XLA takes
    assert "cannot load" in reason()
    assert "(0.0)" in reason()


@pytest.mark.parametrize(
    ("module", "name", "error"),
    [(objects, "_target", RuntimeError("no target")), (xla, "_header", OSError("no header"))],
)
def test_a_missing_part_is_the_reason(monkeypatch, module, name, error):
    def fail():
        raise error

    monkeypatch.setattr("ttsphere.native.kernel._engines", {})
    monkeypatch.setattr(module, name, fail)
    assert reason() == f"the CPU kernels cannot load: {error}"


def test_four_lanes_can_be_forced_and_then_use_no_avx512():
    host = {"avx2": True, "avx512f": True, "avx512vl": True, "sse4a": False}
    assert instruction_set(host, "") == (8, "+avx2,+avx512f,+avx512vl,-sse4a")
    assert instruction_set(host, "4") == (4, "+avx2,-avx512f,-avx512vl,-sse4a")
    assert instruction_set({"avx2": True}, "") == (4, "+avx2")
    with pytest.raises(InputError, match="TTSPHERE_LANES is 'four'"):
        instruction_set(host, "four")


@pytest.fixture
def compilations(monkeypatch, tmp_path):
    """Keeps machine code under tmp_path, and lists what is compiled."""
    done, compile_ = [], objects._compile
    monkeypatch.setattr(objects, "_compile", lambda source: done.append(source) or compile_(source))
    before = jax.config.values["jax_compilation_cache_dir"]
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    yield done
    jax.config.update("jax_compilation_cache_dir", before)


def returned(number):
    engine = objects.load(f"define i64 @f() {{ ret i64 {number} }}")
    return ctypes.CFUNCTYPE(ctypes.c_int64)(engine.get_function_address("f"))()


def test_code_is_compiled_once_for_each_text_and_processor(compilations, monkeypatch):
    assert [returned(1), returned(2), returned(1)] == [1, 2, 1]
    assert len(compilations) == 2
    monkeypatch.setattr(objects, "FEATURES", "")
    assert (returned(1), len(compilations)) == (1, 3)


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:99] + b[:-99]])
def test_a_damaged_entry_is_replaced(compilations, tmp_path, damage):
    returned(1)
    (entry,) = (tmp_path / objects.FOLDER).iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert (returned(1), returned(1), len(compilations)) == (1, 1, 2)


def test_the_store_is_bounded(compilations, tmp_path, monkeypatch):
    monkeypatch.setattr(objects, "MOST_KEPT", 3)
    assert [returned(number) for number in range(6)] == list(range(6))
    assert len(list((tmp_path / objects.FOLDER).iterdir())) <= 3


@pytest.mark.parametrize("directory", [None, "file"])
def test_without_a_folder_to_write_in_code_is_compiled_each_time(compilations, tmp_path, directory):
    (tmp_path / "file").touch()
    jax.config.update("jax_compilation_cache_dir", directory and str(tmp_path / directory))
    assert (returned(1), returned(1), len(compilations)) == (1, 1, 2)
