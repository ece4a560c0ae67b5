"""Activity analysis: which buffers may carry a derivative, so far in a recording."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager

from pyad._core import Buffer, Expr


class Activity:
    """Reachability from the differentiated inputs, along flows of floating-point data.

    The order of statements is ignored, which errs towards "active" and so holds inside loops.
    Few recordings ever ask, so flows are only listed as they happen, and followed on demand.
    """

    def __init__(self) -> None:
        self.flows: list[tuple[Expr | Buffer, Expr | Sequence[Buffer]]] = []
        self._active: set[Buffer] = set()
        self._decisions = 0
        self._readers: defaultdict[Buffer, list[Buffer]] = defaultdict(list)
        self._sources: defaultdict[Buffer, list[Buffer]] = defaultdict(list)
        self._tested: defaultdict[Buffer, list[Buffer]] = defaultdict(list)
        """What each bool or int is computed from."""
        self._tests: list[Buffer] = []

    def activate(self, buffer: Buffer) -> None:
        pending = [buffer]
        while pending:
            reached = pending.pop()
            if reached not in self._active:
                self._active.add(reached)
                pending += self._readers.pop(reached, ())

    @contextmanager
    def ignoring(self) -> Iterator[None]:
        """No derivative flows through the statements that the `with` block emits."""
        before = len(self.flows)
        yield
        del self.flows[before:]

    def reaches(self, buffers: Iterable[Buffer]) -> bool:
        """Whether any of `buffers` may carry a derivative."""
        self._follow()
        return not self._active.isdisjoint(buffers)

    def decisions(self) -> int:
        """How many bools and ints have been computed from data that may carry a derivative."""
        self._follow()
        return self._decisions

    def tests(self) -> Sequence[Buffer]:
        """The bools and ints that have been computed, in order. It grows as the recording does."""
        self._follow()
        return self._tests

    def decides(self, buffers: Iterable[Buffer]) -> bool:
        """Whether any of `buffers` may carry a derivative, or is a test of data that may."""
        self._follow()
        seen, pending = set(), list(buffers)
        while pending:
            if (buffer := pending.pop()) not in seen:
                seen.add(buffer)
                pending += self._tested.get(buffer, ())
        return not self._active.isdisjoint(seen)

    def dtypes(self) -> set[str]:
        """Those of the floats that have been computed."""
        self._follow()
        return {buffer.dtype for buffer in self._sources}

    def sources(self, buffers: Iterable[Buffer], stops: Container[Buffer]) -> set[Buffer]:
        """`buffers` and all that flows into them, looking no further back than `stops`."""
        self._follow()
        found, pending = set(), _floating(buffers)
        while pending:
            if (buffer := pending.pop()) not in found:
                found.add(buffer)
                pending += () if buffer in stops else self._sources.get(buffer, ())
        return found

    def unrecorded(self, buffers: Iterable[Buffer], results: Iterable[Buffer]) -> list[Buffer]:
        """Those of the float `buffers` that no flow writes, and that flow into no `results`."""
        read = self.sources(results, ())
        return [b for b in _floating(buffers) if b not in read and b not in self._sources]

    def _follow(self) -> None:
        for targets, sources in self.flows:
            read = sources.buffers if isinstance(sources, Expr) else sources
            changed = targets.buffers if isinstance(targets, Expr) else [targets]
            if not (written := _floating(changed)) and changed:
                self._tested[changed[-1]] += read  # The others are in its indices.
                self._tests.append(changed[-1])
            self._decisions += not written and not self._active.isdisjoint(read)
            for target in written:
                self._connect(target, read)
        self.flows.clear()

    def _connect(self, target: Buffer, sources: Iterable[Buffer]) -> None:
        self._sources[target] += (sources := _floating(sources))
        for source in sources:
            if source in self._active:
                self.activate(target)
                return
            self._readers[source].append(target)


def _floating(buffers: Iterable[Buffer]) -> list[Buffer]:
    return [buffer for buffer in buffers if buffer.dtype.startswith("float")]
