"""A small bytecode VM for a part of the language Lox: python vm.py game.lox

It knows numbers, `fun`, `var`, `if`, `while`, `print` and `return`. It does not import guestprof.
"""

import operator
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

OPERATORS: list[dict[str, Any]] = [
    {"==": operator.eq, "<": operator.lt, ">": operator.gt},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "%": operator.mod},
]
"""The operators that bind least come first."""


@dataclass(eq=False)
class Function:
    name: str
    parameters: list[str] = field(default_factory=list)
    code: list[tuple[str, Any]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)


@dataclass
class Frame:
    function: Function
    variables: dict[str, Any]
    ip: int = 0


class Compiler:
    def __init__(self, source: str) -> None:
        self.tokens = [
            (token, number)
            for number, line in enumerate(source.splitlines(), 1)
            for token in re.findall(r"\w+|==|\S", line.partition("//")[0])
        ][::-1]
        self.function, self.line = Function("<script>"), 1

    def script(self) -> Function:
        while self.tokens:
            self.statement()
        self.emit("push", 0)
        self.emit("return")
        return self.function

    def take(self, wanted: str | None = None) -> str:
        if not self.tokens or wanted not in (None, self.tokens[-1][0]):
            sys.exit(f"line {self.line}: expected {wanted or 'more'}")
        token, self.line = self.tokens.pop()
        return token

    def accept(self, *wanted: str) -> str | None:
        return self.take() if self.tokens and self.tokens[-1][0] in wanted else None

    def emit(self, opcode: str, operand: object = None) -> int:
        self.function.code.append((opcode, operand))
        self.function.lines.append(self.line)
        return len(self.function.code) - 1

    def statement(self) -> None:
        if self.accept("{"):
            while not self.accept("}"):
                self.statement()
        elif self.accept("fun"):
            self.definition()
        elif word := self.accept("if", "while"):
            start = len(self.function.code)
            self.expression()
            branch = self.emit("unless")
            self.statement()
            if word == "while":
                self.emit("jump", start)
            self.function.code[branch] = "unless", len(self.function.code)
        elif self.accept("var") or (self.tokens[1:] and self.tokens[-2][0] == "="):
            name, _ = self.take(), self.take("=")
            self.expression()
            self.emit("store", name)
            self.take(";")
        else:
            word = self.accept("print", "return")
            self.expression()
            self.emit(word or "pop")
            self.take(";")

    def definition(self) -> None:
        outer, inner = self.function, Function(self.take())
        self.emit("push", inner)
        self.emit("store", inner.name)
        self.function = inner
        self.take("(")
        while not self.accept(")"):
            inner.parameters.append(self.take())
            self.accept(",")
        self.statement()
        self.emit("push", 0)
        self.emit("return")
        self.function = outer

    def expression(self, level: int = 0) -> None:
        if level == len(OPERATORS):
            return self.operand()
        self.expression(level + 1)
        while symbol := self.accept(*OPERATORS[level]):
            self.expression(level + 1)
            self.emit("apply", OPERATORS[level][symbol])
        return None

    def operand(self) -> None:
        if (token := self.take()) == "(":
            self.expression()
            self.take(")")
        elif token.isdigit():
            self.emit("push", int(token))
        elif self.accept("("):
            while not self.accept(")"):
                self.expression()
                self.accept(",")
            self.emit("call", token)
        else:
            self.emit("load", token)


class Vm:
    def __init__(self, script: Function) -> None:
        self.globals: dict[str, Any] = {}
        self.frames = [Frame(script, self.globals)]

    def run(self) -> None:
        stack: list[Any] = []
        while self.frames:
            frame = self.frames[-1]
            opcode, operand = frame.function.code[frame.ip]
            frame.ip += 1
            if opcode == "load":
                scope = frame.variables if operand in frame.variables else self.globals
                stack.append(scope[operand])
            elif opcode == "push":
                stack.append(operand)
            elif opcode == "apply":
                stack[-2:] = [operand(*stack[-2:])]
            elif opcode == "store":
                frame.variables[operand] = stack.pop()
            elif opcode == "jump" or (opcode == "unless" and not stack.pop()):
                frame.ip = operand
            elif opcode == "call":
                callee = self.globals[operand]
                variables = {name: stack.pop() for name in reversed(callee.parameters)}
                self.frames.append(Frame(callee, variables))
            elif opcode == "return":
                self.frames.pop()
            elif opcode == "print":
                print(stack.pop())
            elif opcode == "pop":
                stack.pop()


if __name__ == "__main__":
    Vm(Compiler(Path(sys.argv[1]).read_text()).script()).run()
