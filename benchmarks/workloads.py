"""Small programs that make many calls."""

import random

CALLS = 57_313
"""As many as fib(22) makes."""


def fib(decorate=lambda function: function):
    @decorate
    def fib(n, routine):
        return n if n < 2 else fib(n - 1, routine) + fib(n - 2, routine)

    return lambda: fib(22, 1000)


def loop(decorate=lambda function: function, callees=1):
    class Machine:
        @decorate
        def invoke(self, routine):
            return routine

    machine = Machine()
    routines = random.Random(0).choices(list(range(1000, 1000 + callees)), k=CALLS)

    def run():
        for routine in routines:
            machine.invoke(routine)

    return run


def fib_with_hooks(profiler):
    def fib(n, routine):
        profiler.enter("fib")
        result = n if n < 2 else fib(n - 1, routine) + fib(n - 2, routine)
        profiler.exit()
        return result

    return lambda: fib(22, 1000)


def loop_with_hooks(profiler):
    def invoke(self, routine):
        profiler.enter("invoke")
        profiler.exit()
        return routine

    return loop(lambda _: invoke)


def fib_with_bound_hooks(profiler):
    enter, leave = profiler.enter, profiler.exit

    def fib(n, routine):
        enter("fib")
        result = n if n < 2 else fib(n - 1, routine) + fib(n - 2, routine)
        leave()
        return result

    return lambda: fib(22, 1000)


def loop_with_bound_hooks(profiler):
    enter, leave = profiler.enter, profiler.exit

    def invoke(self, routine):
        enter("invoke")
        leave()
        return routine

    return loop(lambda _: invoke)


def parent(child):
    for _ in range(CALLS):
        if child:
            child()


def child():
    pass


def stepping(mpu):
    def run():
        for _ in range(10_000):
            mpu.step()

    return run
