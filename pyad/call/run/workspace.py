"""The memory of one prep: an arena for each plan in recent use, and the cotangent buffers."""

from collections.abc import Hashable, Sequence

from pyad import _core
from pyad.call._fast import Runner
from pyad.call.plan.plans import Plan
from pyad.call.plan.trees import Tree
from pyad.call.plan.variant import Variant
from pyad.call.run.matrices import JacobianBuilder

_IDLE_BYTES = 2**30
"""The most that arenas other than the one in use may hold."""


class Cotangents:
    """The core's cotangent buffers, viewed as a list of arrays and in the structure of `wrt`."""

    def __init__(self, wrt: Tree) -> None:
        self.memory = _core.CotangentBuffers([leaf.nbytes for leaf in wrt.leaves])
        self.views = [
            self.memory.view(k, leaf.layout.shape, leaf.layout.dtype)
            for k, leaf in enumerate(wrt.leaves)
        ]
        self.structured = wrt.holding(self.views)


class Workspace:
    """A prep's memory: its runners, the most recently used last, and its cotangent buffers."""

    def __init__(self) -> None:
        self.runners: dict[Plan, Runner] = {}
        self._jacobian_builder: JacobianBuilder | None = None
        self._buffers: dict[Hashable, Cotangents] = {}

    @property
    def bytes(self) -> int:
        buffers = sum(a.nbytes for held in list(self._buffers.values()) for a in held.views)
        buffers += self._jacobian_builder.bytes if self._jacobian_builder else 0
        return buffers + sum(runner.bytes for runner in list(self.runners.values()))

    def runner(self, plan: Plan, kept: Sequence[Variant]) -> Runner:
        """The runner of the plan's present program. Variants that aren't `kept` lose theirs."""
        program = plan.compiler.current()
        runner = self.runners.pop(plan, None)
        if runner is None or runner.program is not program:
            del runner
            self._make_room(plan, program, kept)
            buffers = self.buffers(plan.variant.wrt) if plan.uses_buffers else None
            runner = Runner(plan, program, buffers)
        self.runners[plan] = runner
        return runner

    def jacobian_builder(self, plan: Plan) -> JacobianBuilder:
        if self._jacobian_builder is None or self._jacobian_builder.plan is not plan:
            self._jacobian_builder = JacobianBuilder(plan)
        return self._jacobian_builder

    def buffers(self, wrt: Tree) -> Cotangents:
        if wrt.key not in self._buffers:
            self._buffers[wrt.key] = Cotangents(wrt)
        return self._buffers[wrt.key]

    def drop_arenas(self) -> None:
        self.runners, self._jacobian_builder = {}, None

    def _make_room(self, plan: Plan, program: _core.Program, kept: Sequence[Variant]) -> None:
        """Drop the memory of variants that are gone, then that of the longest unused."""
        variant, fitter, arena_bytes = plan.variant, plan.compiler.fitter, program.arena_bytes
        self.runners = {p: r for p, r in self.runners.items() if p.variant in (variant, *kept)}
        is_limited = variant.spec.options.memory_limit is not None
        if is_limited and any(grows for *_, grows in program.saves):
            arena_bytes = fitter.room
        room = min(_IDLE_BYTES + fitter.buffer_bytes, fitter.limit - arena_bytes)
        if plan.uses_buffers:
            self.buffers(variant.wrt)
        while True:
            wanted = {other.variant.wrt.key for other in (plan, *self.runners)}
            self._buffers = {key: held for key, held in self._buffers.items() if key in wanted}
            if not self.runners or self.bytes <= room:
                break
            del self.runners[next(iter(self.runners))]
