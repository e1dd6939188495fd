"""The Lua files and the methods that call them agree."""

import inspect
import re
from pathlib import Path

import pytest
from redis import ResponseError

from jobworker.store import source
from jobworker.store.listing import Query
from jobworker.store.scripts import Subject

LUA = Path(source.__file__).with_name("lua")
METHODS = [
    method
    for subject in Subject.__subclasses__()
    for method in vars(subject).values()
    if inspect.isfunction(method) and "path" in method.__code__.co_freevars
]
SCRIPTS = {inspect.getclosurevars(method).nonlocals["path"]: method for method in METHODS}


def test_each_file_has_one_method():
    files = {f"{path.parent.name}/{path.stem}" for path in LUA.glob("*/*.lua")}
    assert {name for name in files if not name.startswith("lib/")} == set(SCRIPTS)
    assert len(SCRIPTS) == len(METHODS)


@pytest.mark.parametrize("path", SCRIPTS)
def test_a_script_reads_exactly_the_parameters_of_its_method(path):
    _, *parameters = inspect.signature(SCRIPTS[path]).parameters
    own, whole = (
        set(re.findall(r"\bargs\.(\w+)", text)) for text in (source.read(path), source.assemble(path, "read"))
    )
    assert own - {"asked"} <= set(parameters) <= whole  # Every script that writes is told who asked.


def test_a_listing_reads_exactly_the_fields_of_a_query():
    assert set(re.findall(r"\bquery\.(\w+)", source.read("jobs/list"))) == set(Query.__struct_fields__)


def test_every_script_is_far_from_the_limits_of_lua(own_redis, monkeypatch):
    """A function may have 200 locals and 60 upvalues, and luacheck counts neither."""
    read, shared = source.read, ", ".join(f"shared{number}" for number in range(20))

    def grown(name):
        if name == source.PRELUDE[0]:
            return f"local {shared} {read(name)}"
        return read(name) if name in source.PRELUDE else f"print({shared}) {'local _ ' * 50}{read(name)}"

    monkeypatch.setattr(source, "read", grown)
    for path in SCRIPTS:
        assert own_redis.script_load(source.assemble(path, "write"))


@pytest.fixture
def run_files(own_redis, monkeypatch):
    def run(files):
        read = source.read
        monkeypatch.setattr(source, "read", lambda name: files.get(name) or read(name))
        return own_redis.eval(source.assemble("trial", "write"), 1, "jobworker:trial:", "{}")

    return run


def test_a_module_runs_once_and_only_if_the_call_uses_it(run_files):
    files = {
        "trial": "return false and lib.unused.value or {lib.one.get(), lib.other.get()}",
        "lib/unused": "error('it was run')",
        "lib/one": "M.runs = call('INCRBY', key.order, 1) function M.get() return lib.other.get() end",
        "lib/other": "function M.get() return lib.one.runs end",
    }
    assert run_files(files) == [b'{"result":[1,1]}']


def test_an_error_names_the_file_and_the_line(run_files):
    files = {"trial": "lib.one.fail()", "lib/one": "\nfunction M.fail()\n  call('GET')\nend\n"}
    with pytest.raises(ResponseError) as raised:
        run_files(files)
    assert "lib/one.lua:3:" in source.locate("trial", "write", str(raised.value))
