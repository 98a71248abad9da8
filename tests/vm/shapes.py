"""Small VMs of each common shape. Each prints the calls that it made, by its own count."""

GUEST = """\
(define leaf (lambda (n) (+ (+ n 1) (+ n 2))))
(define heavy (lambda (n) (if (< n 1) 0 (begin (leaf n) (heavy (- n 1))))))
(define fib (lambda (n) (if (< n 2) n (+ (fib (- n 1)) (fib (- n 2))))))
(define main (lambda () (+ (heavy 300) (fib (leaf 3)))))
(main)
"""

LISP = r"""
import collections, json, operator, re
CALLS = collections.Counter()
class Closure:
    def __init__(self, parameters, body, scope):
        self.parameters, self.body, self.scope = parameters, body, scope
def parse(tokens):
    if (token := tokens.pop()) != "(":
        return int(token) if token.isdigit() else token
    return list(iter(lambda: tokens.pop() if tokens[-1] == ")" else parse(tokens), ")"))
def evaluate(form, scope):
    while isinstance(form, list):
        head, *rest = form
        if head == "if":
            form = rest[1] if evaluate(rest[0], scope) else rest[2]
        elif head == "define":
            return scope.update({rest[0]: evaluate(rest[1], scope)})
        elif head == "lambda":
            return Closure(*rest, scope)
        elif head == "begin":
            for step in rest[:-1]:
                evaluate(step, scope)
            form = rest[-1]
        else:
            callee, *values = [evaluate(part, scope) for part in form]
            if not isinstance(callee, Closure):
                return callee(*values)
            CALLS[head] += 1
            form, scope = callee.body, callee.scope.new_child(dict(zip(callee.parameters, values)))
    return scope[form] if isinstance(form, str) else form
scope = collections.ChainMap({"+": operator.add, "-": operator.sub, "<": operator.lt})
evaluate(parse(re.findall(r"[()]|[^\s()]+", f"(begin {open('guest').read()})")[::-1]), scope)
print(json.dumps(CALLS))
"""

ROUTINES = """
import array, collections, json, sys
CALLS = collections.Counter()
CODE = {
    "main": ["nop", "heavy", "nop", "light", "nop", "heavy", "nop", "ret"],
    "heavy": ["nop", "nop", "nop", "leaf"] * 30 + ["nop", "ret"],
    "light": ["nop", "leaf", "nop", "nop", "ret"],
    "leaf": ["nop"] * 9 + ["ret"],
}
"""

RETURN_ADDRESSES = f"""{ROUTINES}
memory, starts = ["nop", "main", "nop", "halt"], {{}}
for name, code in CODE.items():
    starts[name] = len(memory)
    memory += code
def run():
    pc, returns, operands = 0, array.array("q"), []
    while memory[pc] != "halt":
        op, pc = memory[pc], pc + 1
        if op == "ret":
            pc = returns.pop() - 1000
        elif op in starts:
            CALLS[f"{{starts[op]:#06x}}"] += 1
            returns.append(pc + 1000)
            pc = starts[op]
        else:
            operands.pop() if len(operands) > pc % 3 else operands.append(pc)
run()
print(json.dumps(CALLS))
"""

GLOBALS = f"""{RETURN_ADDRESSES.partition("def run")[0]}
pc, returns = 0, []
def step():
    global pc
    op, pc = memory[pc], pc + 1
    if op == "ret":
        pc = returns.pop()
    elif op in starts:
        CALLS[f"{{starts[op]:#06x}}"] += 1
        returns.append(pc)
        pc = starts[op]
while memory[pc] != "halt":
    step()
print(json.dumps(CALLS))
"""

SAVED_CALLERS = f"""{ROUTINES}
class Function:
    def __init__(self, name): self.name, self.code = name, CODE[name]
functions = {{name: Function(name) for name in CODE}}
def run(function):
    ip, saved = 0, []
    while (op := function.code[ip]) != "ret" or saved:
        ip += 1
        if op == "ret":
            function, ip = saved.pop()
        elif op in functions:
            CALLS[op] += 1
            saved.append((function, ip))
            function, ip = functions[op], 0
run(functions["main"])
print(json.dumps(CALLS))
"""
"""Its frames hold the caller, so naming them by their function gives a believable wrong tree."""

PREALLOCATED = f"""{ROUTINES}
CODE["light"][-1:] = ["again"]
class Frame:
    func, ip = None, 0
class Vm:
    def __init__(self): self.__frames, self.count, self.left = [Frame() for _ in range(8)], 0, 5
    def start(self, frame, name):
        CALLS[name] += 1
        frame.func, frame.ip = name, 0
    def step(self):
        frame = self.__frames[self.count - 1]
        op = CODE[frame.func][frame.ip]
        frame.ip += 1
        if op == "again" and self.left:
            self.left -= 1
            self.start(frame, "light" if self.left else "leaf")
        elif op == "ret":
            self.count -= 1
        elif op in CODE:
            self.start(self.__frames[self.count], op)
            self.count += 1
    def run(self):
        self.start(self.__frames[0], "main")
        self.count = 1
        while self.count:
            self.step()
Vm().run()
print(json.dumps(CALLS))
"""
"""Its tail calls reuse the frame object, also for the same routine."""

FLAT = f"""{ROUTINES}
class Frame:
    def __init__(self, func): self.func, self.ip = func, 0
class Vm:
    frames = []
    def call(self, func):
        CALLS[func] += 1
        self.frames.append(Frame(func))
    def step(self): pass
    def run(self):
        while self.frames:
            frame = self.frames[-1]
            op = CODE[frame.func][frame.ip]
            frame.ip += 1
            self.step()
            if op == "ret":
                self.frames.pop()
            elif op in CODE:
                self.call(op)
vm = Vm()
vm.spare = [Frame("main"), Frame("leaf")]
vm.call("main")
vm.run()
print(json.dumps(CALLS))
"""

COMPILED = f"""{ROUTINES}
class Macro:
    def __init__(self, name):
        body = "; ".join(f"macros[{{op!r}}]()" if op in CODE else "len('')" for op in CODE[name])
        exec(f"def body(): {{body}}", names := {{"macros": macros}})
        self.name, self.body = name, names["body"]
    def __call__(self):
        CALLS[self.name] += 1
        self.body()
macros = {{}}
macros.update({{name: Macro(name) for name in CODE}})
macros["main"]()
print(json.dumps(CALLS))
"""

PARSER = """
import sys
WORDS = "alpha ( beta ( gamma delta ) beta ) gamma ( alpha ) ".split() * 300
class Node:
    def __init__(self, name): self.name, self.children = name, []
def parse(words):
    at, nodes = 0, [Node("alpha")]
    while at < len(words):
        if words[at] == "(":
            nodes.append(nodes[-1].children[-1])
        elif words[at] == ")":
            nodes.pop()
        else:
            nodes[-1].children.append(Node(words[at]))
        at += 1
    return nodes[0]
def size(node):
    return 1 + sum(size(child) for child in node.children)
print(size(parse(WORDS)))
"""
"""It has a stack of named things and a recursive walk, but no guest calls."""

TREE_WALKER = r"""
import ast, collections, json
CALLS = collections.Counter()
class Token:
    def __init__(self, spelling): self.spelling = spelling
class Function:
    def __init__(self, node):
        self.name, self.body = Token(node.name), node.body
        self.parameters = [each.arg for each in node.args.args]
FUNCTIONS = {}
def block(nodes, scope):
    return [evaluate(node, scope) for node in nodes][-1]
def call_function(node, scope):
    function = FUNCTIONS[node.func.id]
    CALLS[function.name.spelling] += 1
    inner = dict(zip(function.parameters, [evaluate(each, scope) for each in node.args]))
    return block(function.body, inner)
def call_procedure(node, scope):
    procedure = FUNCTIONS[node.func.id]
    CALLS[procedure.name.spelling] += 1
    inner = dict(zip(procedure.parameters, [evaluate(each, scope) for each in node.args]))
    block(procedure.body, inner)
def evaluate(node, scope):
    match node:
        case ast.FunctionDef(): FUNCTIONS[node.name] = Function(node)
        case ast.Expr(ast.Call() as call): call_procedure(call, scope)
        case ast.Call(): return call_function(node, scope)
        case ast.Return() | ast.Assign(): return evaluate(node.value, scope)
        case ast.BinOp(): return evaluate(node.left, scope) + evaluate(node.right, scope)
        case ast.Name(): return scope[node.id]
        case ast.Constant(): return node.value
        case ast.For():
            for _ in range(evaluate(node.iter, scope)):
                block(node.body, scope)
block(ast.parse(open("guest").read()).body, {})
print(json.dumps(CALLS))
"""
"""It has a function in hand before it evaluates the arguments, and calls procedures elsewhere."""

STREAM = f"""{RETURN_ADDRESSES.partition("def run")[0]}
import io
class Vm:
    def __init__(self): self.code, self.returns = io.StringIO("." * len(memory)), []
    def run(self):
        while self.code.tell() != 3:
            self.statement = self.code.tell()
            op = self.code.read(1) and memory[self.statement]
            if op == "ret":
                self.code.seek(self.returns.pop())
            elif op in starts:
                CALLS[f"{{starts[op]:#06x}}"] += 1
                self.returns.append(self.code.tell())
                self.code.seek(starts[op])
Vm().run()
print(json.dumps(CALLS))
"""
"""Its program counter is inside a stream, and its copy is a step behind at the loop's start."""
