"""A decorated function is recorded, and behaves as it did before."""

import abc
import copy
import functools
import inspect
import pickle
import random
import subprocess
import sys
import traceback
import weakref
from collections import Counter
from dataclasses import dataclass

import asteval
import pytest

import formats
import tracer
from tests.support import PROJECT, run_script, tree
from tracer import FrameLocation

module_profiler = tracer.Profiler()


@module_profiler.trace
def add(a: int, b: int = 2, *rest, scale: int = 1) -> int:
    """Adds."""
    return (a + b + sum(rest)) * scale


def calls(profiler):
    counts = Counter()
    for spot in formats.hot_spots(profiler.snapshot()):
        counts[spot.location.method] += spot.calls
    return counts


def test_arguments_and_metadata():
    assert (add(1), add(1, 1, 1, scale=2), add(b=5, a=1)) == (3, 6, 6)
    assert (add.__name__, add.__doc__, add.__module__) == ("add", "Adds.", __name__)
    assert str(inspect.signature(add)) == "(a: int, b: int = 2, *rest, scale: int = 1) -> int"
    assert inspect.isfunction(add) and "Adds." in inspect.getsource(add)
    assert add.__annotations__["scale"] is int and "function add" in repr(add)
    assert pickle.loads(pickle.dumps(add)) is copy.deepcopy(add) is weakref.ref(add)() is add
    with pytest.raises(TypeError, match="missing 1 required"):
        add()


def test_a_function_is_named_by_its_module_and_scopes(profiler):
    class Cpu:
        @profiler.trace
        def step(self): ...

    Cpu().step()
    location = profiler.snapshot().threads[0].frames[0].location
    scopes = f"{__name__}.test_a_function_is_named_by_its_module_and_scopes.<locals>.Cpu"
    assert (location.class_name, location.method, location.file) == (scopes, "step", __file__)


@pytest.mark.parametrize("outermost", [True, False])
def test_static_and_class_methods_in_either_order(profiler, outermost):
    def as_(kind):
        trace = profiler.trace
        return lambda f: trace(kind(f)) if outermost else kind(trace(f))

    class Base:
        @as_(classmethod)
        def make(cls, x):
            return cls, x

        @as_(staticmethod)
        def double(x):
            return 2 * x

        @as_(property)
        def size(self):
            """The size."""
            return 4

    class Sub(Base): ...

    for owner, cls in ((Base, Base), (Base(), Base), (Sub, Sub), (Sub(), Sub)):
        assert (owner.make(1), owner.double(2)) == ((cls, 1), 4)
        assert str(inspect.signature(owner.make)) == str(inspect.signature(owner.double)) == "(x)"
    assert (Sub().size, Base.size.__doc__) == (4, "The size.")
    assert calls(profiler) == {"make": 4, "double": 4, "size": 1}


def test_other_members_of_a_class(profiler):
    class Base(abc.ABC):
        @profiler.trace
        @abc.abstractmethod
        def run(self): ...

        @profiler.trace
        def __init_subclass__(cls):
            cls.seen = True

        @profiler.trace
        @functools.cached_property
        def table(self):
            return []

        @profiler.trace
        def __len__(self):
            return 3

        length = profiler.trace(len)
        value = profiler.trace(property(lambda s: s.x, lambda s, x: setattr(s, "x", x)))

    class Sub(Base):
        @profiler.trace
        def run(self):
            return super().run()

    with pytest.raises(TypeError, match="abstract"):
        Base()
    sub = Sub()
    sub.value = 5
    assert Sub.seen and sub.table is sub.table and sub.run() is None and sub.value == 5
    assert sub.length("ab") == 2 and len(sub) == 3 and sub.run.__self__ is sub
    expected = {"__init_subclass__": 1, "table": 1, "run": 2, "len": 1, "__len__": 1, "<lambda>": 2}
    assert calls(profiler) == expected


def test_callables_that_are_not_functions(profiler):
    class Handler:
        def __call__(self, x):
            return x

    cached = profiler.trace(functools.cache(abs))
    assert (cached(-1), cached(-1), cached.cache_info().hits) == (1, 1, 1)
    assert profiler.trace(Handler())(1) == profiler.trace(functools.partial(max, 0))(1) == 1
    assert profiler.trace([1].index)(1) == 0
    assert calls(profiler) == {"abs": 2, "Handler": 1, "max": 1, "index": 1}
    for wrong in (Handler, "name"):
        with pytest.raises(TypeError, match="only functions"):
            profiler.trace(wrong)


def test_time_is_kept_when_code_raises(clock, profiler):
    @profiler.trace
    def g():
        clock.advance(7)
        raise KeyError

    @profiler.trace
    def f():
        clock.advance(2)
        try:
            g()
        except KeyError as error:
            clock.advance(1)
            return error

    error = f()
    clock.advance(100)
    assert tree(profiler) == {"f": (1, 10, 3), "f>g": (1, 7, 7)}
    assert [entry.name for entry in traceback.extract_tb(error.__traceback__)] == ["f", "g"]


def test_the_type_is_kept_under_mypy(tmp_path):
    (tmp_path / "user.py").write_text(
        "import tracer\n"
        "profiler = tracer.Profiler()\n"
        "@profiler.trace\n"
        "def f(a: int) -> str: return ''\n"
        "@profiler.dispatch('a')\n"
        "def g(a: bytes, *, b: int = 0) -> float: return 0\n"
        "reveal_type(f)\n"
        "reveal_type(g)\n"
    )
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "user.py"]
    report = subprocess.run(command, cwd=PROJECT, capture_output=True, text=True).stdout
    report = report.replace("builtins.", "")
    assert '"def (a: int) -> str"' in report and "no issues" in report
    assert '"def (a: bytes, *, b: int =) -> float"' in report


@dataclass
class Method:
    """Unhashable, as a dataclass with eq is."""

    name: str


@pytest.mark.parametrize(
    "key", ["method.name", lambda vm, method=None, **_: method.name if method else "default"]
)
def test_dispatch_finds_the_key_however_it_is_passed(profiler, key):
    @profiler.dispatch(key)
    def invoke(vm, method=Method("default"), *, flag=False):  # noqa: B008
        return method.name

    invoke(None, Method("a"))
    invoke(None, flag=True, method=Method("a"))
    assert invoke(None) == "default"
    assert calls(profiler) == {"a": 2, "default": 1}


def test_dispatch_on_positional_only_and_keyword_only_parameters(profiler):
    profiler.dispatch("op")(lambda op=1, /, **rest: None)(op=2)
    profiler.dispatch("op")(lambda *rest, op: None)(3, op=4)
    assert calls(profiler) == {"1": 1, "4": 1}


@pytest.mark.parametrize("key", ["missing", "args", "vm..pc", ""])
def test_a_bad_key_raises_at_decoration(profiler, key):
    with pytest.raises(ValueError, match="parameter"):
        profiler.dispatch(key)(lambda vm, *args: None)


def test_names_are_cached_by_type_and_equality_or_by_identity(profiler):
    asked = []
    invoke = profiler.dispatch("key", name=lambda k: asked.append(k) or repr(k))(lambda key: None)
    one, same = Method("m"), Method("m")
    for _ in range(2):
        for key in (
            1,
            1.0,
            True,
            int("9" * 30),
            int("1000"),
            "-".join("ab"),
            (one.name,),
            one,
            same,
        ):
            invoke(key)
    assert len(asked) == 9
    assert calls(profiler)["True"] == 2 and calls(profiler)["Method(name='m')"] == 4


def test_int_keys_of_any_size_are_told_apart(profiler):
    invoke = profiler.dispatch("key", name=str)(lambda key: None)
    edges = [0, 2**30, 2**32, 2**62, 2**63, 2**64, id(invoke), id(invoke) // 2]
    keys = {sign * edge + step for edge in edges for sign in (1, -1) for step in (-1, 0, 1)}
    for key in [*keys, *keys]:
        invoke(int(str(key)))
    assert calls(profiler) == dict.fromkeys(map(str, keys), 2)


def test_thousands_of_routines_stay_under_their_own_callers(profiler):
    @profiler.dispatch("key")
    def invoke(key, *callees):
        for callee in callees:
            invoke(callee)

    rng = random.Random(0)
    for _ in range(3):
        profiler.clear()
        expected = Counter()
        for _ in range(5000):
            caller, callees = rng.randrange(5), rng.choices(range(1500), k=3) * 2
            invoke(caller, *callees)
            expected.update([str(caller), *(f"{caller}>{callee}" for callee in callees)])
        assert {path: row[0] for path, row in tree(profiler).items()} == expected


def test_the_cache_of_names_is_bounded(profiler):
    class Key: ...

    invoke = profiler.dispatch("key", name=lambda _: "routine")(lambda key: None)
    invoke(key := Key())
    first = weakref.ref(key)
    for _ in range(70_000):
        invoke(key := Key())
    assert first() is None and calls(profiler) == {"routine": 70_001}


def test_a_key_or_name_that_fails_records_unknown(profiler):
    names = {1: FrameLocation("vm", "one"), 2: 2}
    by_name = profiler.dispatch("key", name=names.__getitem__)(lambda key: key)
    assert [by_name(key) for key in (1, 2, 3, 3)] == [1, 2, 3, 3]
    assert profiler.dispatch("key.absent")(lambda key: key)(5) == 5
    names[3] = "three"
    by_name(3)
    assert calls(profiler) == {"one": 1, "<unknown>": 4, "three": 1}
    assert profiler.snapshot().notices == {"name_failed": 4}


def test_a_real_interpreter(profiler, monkeypatch):
    procedure = asteval.astutils.Procedure
    traced = profiler.dispatch("self.__name__")(procedure.__call__)
    monkeypatch.setattr(procedure, "__call__", traced)
    guest = """
def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)
def square(n):
    return n * n
def main():
    return [square(fib(n)) for n in (5, 10)]
main()
"""
    assert asteval.Interpreter()(guest) == [25, 3025]
    assert calls(profiler) == {"main": 1, "square": 2, "fib": 15 + 177}
    assert tree(profiler)["main>fib>fib"][0] == 4


RECURSION = """
    import sys, threading, tracer
    profiler = tracer.Profiler()

    @profiler.trace
    def plain(n): return n and plain(n - 1) + 1

    @profiler.dispatch("n")
    def keyed(n): return n and keyed(n - 1) + 1

    @profiler.trace
    def generator(n):
        yield from generator(n - 1) if n else [0]

    @profiler.trace
    async def coroutine(n):
        return await coroutine(n - 1) + 1 if n else 0

    def attempt(function, depth):
        try:
            return function(depth)
        except RecursionError:
            return "RecursionError"
"""


def test_recursion_that_works_undecorated_works_decorated():
    depth = 900
    script = f"print(plain({depth}), keyed({depth}), sys.getrecursionlimit(), attempt(plain, 2000))"
    assert run_script(f"{RECURSION}\n    {script}") == f"{depth} {depth} 1000 RecursionError\n"


def test_generators_and_coroutines_recurse_as_deep():
    script = """
    print(list(generator(900)))
    suspended = generator(900)
    next(suspended)
    suspended.close()
    try: coroutine(900).send(None)
    except StopIteration as stop: print(stop.value)
    print(profiler.snapshot().notices)
    """
    assert run_script(RECURSION + script) == "[0]\n900\n{}\n"


@pytest.mark.parametrize("state", ["start", "stop"])
def test_a_small_stack_gives_recursion_error_and_no_crash(state):
    script = f"""
    profiler.{state}()
    threading.stack_size(256 * 1024)
    thread = threading.Thread(target=lambda: print(attempt(plain, 5000), plain(100)))
    thread.start()
    thread.join()
    """
    assert run_script(RECURSION + script) == "RecursionError 100\n"


def test_a_raised_limit_gives_recursion_error_and_no_crash():
    script = """
    sys.setrecursionlimit(10**7)
    print(attempt(plain, 10**6), attempt(lambda n: list(generator(n)), 10**6), plain(900))
    """
    assert run_script(RECURSION + script) == "RecursionError RecursionError 900\n"
