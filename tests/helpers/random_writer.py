"""Writes random programs: their state, their control flow, and statements of plain NumPy.

They rebind and swap names, write through views that overlap, let arrays escape into containers, and
branch, loop and jump on data, and report their loops' indices.
All values stay moderate, and all tests are against odd numbers, so
that rounding decides nothing.
"""

import random
import re

from random_statements import STATEMENTS

HELPERS = """\
def settle(v, limit):
    for j in range(4):
        if v[j] > limit:
            return v[j] * 0.5
        v[j] = v[j] * 0.9 + 0.05
    return v[0] - v[1]

def halved(v):
    try:
        if v > 0.9:
            raise ArithmeticError
        return 0.5 * v
    except ArithmeticError:
        return np.sin(v)

def note(v):
    LOG.write(f"{v}, ")

def either(v, w):
    if v[1] > 0.137:
        return w
    return v

def damped(v, count):
    yield v[0]
    for j in range(count):
        v[j % 4] *= 0.9
        if v[1] > -0.2718:
            yield np.sin(v[j % 4])

def twice(v):
    while True:
        yield from damped(v, 2)

def climb(v, j, total):
    if j == 3 or v[j] > 0.5772:
        return total
    v[j] = np.sin(v[j] + 0.1)
    return climb(v, j + 1, total + 0.2 * v[j])

class Note:
    text = None
"""
# By the word that a program must use for each to be there: how it starts, and how it is read last.
_STATE = {
    "a": ("a = x * 0.5", "0.3 * a"),
    "b": ("b = np.sin(x)", "0.5 * b"),
    "c": ("c = np.zeros_like(x) + p", "0.7 * c"),
    "m": ("m = np.zeros_like(x, shape=(3, len(x))) + x", "m[0] - m[1] + 2 * m[2]"),
    "g": ("g = np.outer(x[:4], x[3::-1])", "(g * GRID).sum()"),
    "z": ("z = np.cos(x) + 1j * x", "z.real - 2 * z.imag"),
    "s": ("s = p", "1.1 * s"),
    "t": ("t = 0", "1.3 * t"),
    "k": ("k = 0", "0.1 * k"),
    "last": ("last = None", "0 if last is None else last"),
    "both": ("both = (p, np.tanh(x))", "both[0] * both[1]"),
    "box": ("box = {'u': np.cos(x)}", "1.7 * box['u']"),
    "pair": ("pair = [x * x, x + 1]", "pair[0] - 2 * pair[1]"),
    "history": ("history = []", "sum(history) + len(history)"),
    "path": ("path = [np.cos(x)]", "path[-1] * len(path) + path[0]"),
    "levels": ("levels = [0, p]", "levels[-1] - levels[-2]"),
    "few": ("few = np.sin(x)", "(few * RAMP[: len(few)]).sum() / len(x)"),
    "mode": ("mode = 'up'", "0.2 if mode == 'down' else 0.0"),
    "tally": ("count = 0.0\ndef tally(v):\n    nonlocal count\n    count += np.sin(v)", "count"),
    "flag": ("flag = Note()", "0.4 if flag.text else 0.0"),
    "words": ("words = ['up']", "0.1 * len(words) + 0.3 * (words[-1] == 'down')"),
    "state": ("", "1.9 * state.u + state.s"),
    "SHARED": ("", "SHARED"),
    "x": ("", "x"),
}
_NAMES = ["a", "b", "c"]
_HOLDERS = [*_NAMES * 3, "box['u']", "pair[0]", "pair[1]", "state.u"]


class Writer:
    """Writes one program, with statements from these `topics` too. A `long` loop may come first."""

    def __init__(self, seed, topics=(), long=False, has_short_vectors=True):
        self.random = random.Random(seed)
        self.effects = random.Random(f"effects {seed}")
        self.rarer = random.Random(f"rarer {seed}")
        self.has_rarer = self.rarer.random() < 0.25 and not long
        self.has_effects = self.effects.random() < (0.7 if long else 0.15)
        self.topics, self.long, self.has_short_vectors = topics, long, has_short_vectors
        self.indices = []
        self.loops = 0
        self.statements_left = (
            self.random.randint(2, 6) if topics or long else self.random.randint(3, 10)
        )
        # Most programs use a few kinds of statement, so that each kind meets staged loops.
        kinds = [self.write, self.write, self.scalar, self.rebind, self.alias, self.swap, self.call]
        kinds = [self.write, self.scalar, self.rebind] if long else kinds  # these rarely unroll it
        kinds.append(self.pick(self.recur, self.thin, self.switch))
        self.kinds = self.random.choices(kinds, k=self.random.randint(2, 6))
        self.kinds += [self.library] * (len(self.kinds) if topics else 0)
        self.kinds += [self.speculative] * (2 * self.has_rarer)
        self.holders = _NAMES if long else self.pick(_NAMES, _HOLDERS)

    def pick(self, *options):
        return self.random.choice(options)

    def index(self):
        return self.pick("0", "1", "-1", "k % 4", *self.indices * 3)

    def holder(self):
        return self.pick(*self.holders)

    def memory(self):
        row = f"m[{self.pick('0', '1', '2', f'({self.index()}) % 3')}]"
        return self.pick(
            *[self.holder()] * 8,
            row,
            "x",
            "y",
            "SHARED",
            f"{self.holder()}[::-1]",
            f"pair[({self.index()}) % 2]",
        )

    def number(self):
        element = f"{self.memory()}[{self.index()}]"
        return self.pick("s", "t", "p", "state.s", element, element, f"{self.memory()}.mean()")

    def scalar_value(self):
        a, b = self.number(), self.number()
        return self.pick(
            f"np.sin({a} + {b})",
            f"0.5 * {a} + 0.1",
            f"np.tanh({a} * {b})",
            f"(np.cos({a}) if {self.test()} else 0.25)",
        )

    def array_value(self):
        u, v = self.memory(), self.memory()
        return self.pick(
            f"np.sin({u} + {v})", f"0.5 * {u} + 0.1", f"np.tanh({u} * {self.number()})"
        )

    def test(self):
        simple = f"{self.number()} {self.pick('>', '<')} {self.random.uniform(-0.3, 0.8):.5f}"
        return self.pick(
            *[simple] * 5,
            f"{self.index()} == {self.pick(0, 1, 2)}",
            f"{simple} {self.pick('and', 'or')} not {self.number()} > 0.4321",
        )

    def write(self):
        u, v = self.memory(), self.memory()
        return self.pick(
            f"{u}[:] = {self.array_value()}",
            f"{u}[1:] += 0.3 * np.sin({v}[:-1])",
            f"{u}[:-1] = {v}[1:]",
            f"{u}[{self.index()}] = {self.scalar_value()}",
            f"{u}[{self.index()}] *= 0.7",
            f"{self.holder()} *= 0.8",
        )

    def scalar(self):
        return self.pick(
            f"{self.pick('s', 't', 'state.s')} = {self.scalar_value()}",
            f"{self.pick('s', 't')} += 0.2 * np.sin({self.number()})",
            "s, t = t, s",
            "k += 1",
        )

    def rebind(self):
        return f"{self.holder()} = {self.array_value()}"

    def alias(self):
        return self.pick(
            f"{self.holder()} = {self.memory()}",
            f"{self.holder()} = {self.memory()} if {self.test()} else {self.memory()}",
            f"{self.holder()} = either({self.memory()}, {self.memory()})",
            f"both = ({self.number()}, {self.memory()})",
            f"s, {self.holder()} = both",
            f"last = {self.pick(self.memory(), self.array_value())}",
            f"{self.holder()} = {self.holder()} if last is None else last",
            f"box = {{'u': {self.memory()}}}",
            f"pair = [pair[1], {self.pick(self.memory(), self.array_value())}]",
        )

    def swap(self):
        names = self.random.sample(sorted(set(self.holders)), self.pick(2, 2, 3))
        return f"{', '.join(names)} = {', '.join(names[1:] + names[:1])}"

    def call(self):
        return self.pick(
            f"t = settle({self.memory()}, 0.61803)",
            f"tally({self.number()})",
            f"t = halved({self.number()})",
            f"history.append({self.pick(self.memory(), self.array_value(), self.number())})",
        )

    def recur(self):
        place = self.pick("-1", "-1", f"({self.index()}) % len(path)")
        return self.pick(
            f"path.append(np.sin(path[{place}] + {self.memory()}))",
            f"path.append({self.memory()})",
            f"{self.holder()} = {self.pick('', '0.5 * ')}path[{place}]",
            f"levels.append(np.sin(levels[-1] + levels[-2] * {self.number()}))",
            f"t = np.cos(levels[{self.pick('-2', '1', f'({self.index()}) % len(levels)')}])",
        )

    def thin(self):
        u, threshold = self.memory(), f"{self.random.uniform(-0.8, 0.5):.5f}"
        return self.pick(
            f"few = np.sin({u}[{self.index()} :])",
            f"few = {u}[{self.index()} :]",
            f"few = few[few > {threshold}]" if self.has_short_vectors else "few = few[::-1]",
            f"few = few[1:] if {self.test()} else np.cos(few)",
            f"few *= np.cos({self.number()})",
            f"{u}[: len(few)] += 0.2 * np.sin(few)",
        )

    def switch(self):
        mode = repr(self.pick("up", "down", "off"))
        test = self.pick(f"mode == {mode}", f"mode != {mode}", f"mode in ('up', {mode})")
        return self.pick(f"if {self.test()}: mode = {mode}", f"if {test}: {self.write()}")

    def speculative(self):
        """What stays in a loop only by a guess, a search or a rewriting."""
        i, mode = self.index(), repr(self.pick("up", "down"))
        return self.pick(
            f"if {self.number()} > {self.pick(0.6931, 1.4142, 99.5)}: flag.text = 'high'",
            f"if flag.text: {self.write()}",
            f"t = (np.sin, np.cos)[int({self.number()} > 1.4142)]({self.number()})",
            f"if {i} in {{1, 3}}: s = np.sin(s + {{1: p, 3: {self.number()}}}[{i}])",
            f"t = np.cos({{0: s, 2: 0.5}}.get({i}, p))",
            f"t = climb({self.memory()}, 0, {self.number()})",
            f"if {self.test()}: words.append({mode})",
            f"if words[-1] == {mode}: {self.write()}",
        )

    def generator_loop(self, i):
        v = self.memory()
        return self.pick(
            f"for {i}, t in enumerate(damped({v}, 3)):",
            f"for {i}, t in zip(range({self.pick(3, 'n')}), twice({v})):",
            f"for t, {i} in zip(twice({v}), range({self.pick(3, 'n')})):",
        )

    def library(self):
        """A template in which each letter is filled in once, however often it appears."""
        template = self.pick(*STATEMENTS[self.pick(*self.topics)])
        fillers = {
            **dict.fromkeys("uvw", self.memory),
            "h": self.holder,
            "e": self.array_value,
            "s": self.number,
            "i": self.index,
            "c": lambda: f"{self.random.uniform(-0.3, 0.8):.5f}",
        }
        return template.format(**{letter: fill() for letter, fill in fillers.items()})

    def report(self, index):
        """The lines of a loop's body, if any, that have an effect which takes its index."""
        if not self.has_effects:
            return []
        effect = self.effects.choice(["print({}, file=LOG)", "note({})", "pyad.callback(note, {})"])
        guard = self.effects.choice(["", "", f"if {index} % 3 == 1: "])
        return [f"    {guard}{effect.format(index)}"]

    def block(self, depth, in_loop):
        lines = []
        for _ in range(self.random.randint(1, 4)):
            if lines and self.statements_left <= 0:
                break
            self.statements_left -= 1
            chance = self.random.random() if self.statements_left > 0 else 1
            if depth < 3 and chance < 0.22:
                lines += self.loop(depth)
            elif depth < 4 and chance < 0.38:
                lines += self.branch(depth, in_loop)
            else:
                lines.append(self.pick(*self.kinds)())
        return lines

    def indented(self, depth, in_loop):
        return ["    " + line for line in self.block(depth + 1, in_loop)]

    def branch(self, depth, in_loop):
        lines = [f"if {self.test()}:", *self.indented(depth, in_loop)]
        if self.random.random() < 0.45:
            early = f"return np.sin({self.number()})"
            lines.append(
                "    " + (self.pick("break", "break", "continue", early) if in_loop else early)
            )
        if self.random.random() < 0.4:
            lines += [self.pick("else:", f"elif {self.test()}:"), *self.indented(depth, in_loop)]
        return lines

    def loop(self, depth):
        self.loops += 1
        i, outer = f"i{self.loops}", self.pick("1", *self.indices)
        lines = self.pick(
            [f"for {i} in range({self.pick(2, 3, 4)}):"],
            [f"for {i} in range({self.pick(2, 3, 4)}):"],
            [f"for {i} in range(n):"],
            [f"for {i} in {self.pick(f'range({outer}, 4)', 'reversed(range(n))', '(0, 2)')}:"],
            [f"for {i}, t in enumerate({self.memory()}[:4]):"],
            [f"{i} = -1", f"while {i} < 3 and ({self.test()}):", f"    {i} += 1"],
        )
        if self.has_rarer and self.rarer.random() < 0.5:
            lines = [self.generator_loop(i)]
        self.indices.append(i)
        lines += self.report(i) + self.indented(depth, True)
        self.indices.pop()
        if self.random.random() < 0.1:
            lines += ["else:", "    " + self.pick(*self.kinds)()]
        return lines

    def long_loop(self):
        count = self.pick("24", "37", "20 + 3 * n")
        head = self.pick(
            [f"for step in range({count}):"],
            ["step = 0", f"while step < {count}:", "    step += 1"],
        )
        self.indices.append("step % 4")
        # A nonlinear step makes sure that there is something to checkpoint.
        body = [*self.indented(1, True), "    a = np.tanh(0.5 * a + 0.2 * np.sin(b))"]
        self.indices.pop()
        return head + self.report("step") + body

    def program(self):
        before = [self.pick(*self.kinds)() for _ in range(self.random.randint(0, 2))]
        lines = [*before, *(self.long_loop() if self.long else self.loop(0)), *self.block(1, False)]
        words = set(re.findall(r"(?<![.\w'])\w+", "\n".join(lines)))
        used = [parts for word, parts in _STATE.items() if word in words]
        # A value that is never read again is staged differently, so some are left out.
        terms = [f"({term})" for _, term in used if self.random.random() < 0.8] or ["x"]
        starts = [line for start, _ in used for line in start.splitlines()]
        ends = [f"y += {' + '.join(terms)}", "return np.sin(y).mean() + y[0] * p"]
        body = "".join(f"    {line}\n" for line in (*starts, *lines, *ends))
        return f"def f(y, x, p, state, n):\n{body}"
