"""Learn what the input guardrails of a request to the OpenAI Agents SDK decide.

They run beside the agent's first turn, and no public hook tells a tool of them: they may belong to
another agent, or to the RunConfig. So this file, and no other, reads a private part of the SDK.
"""

import asyncio
from dataclasses import dataclass, field

from agents import InputGuardrailTripwireTriggered
from agents.run_internal.guardrails import _input_guardrail_tool_gate, _InputGuardrailToolGate


@dataclass(frozen=True)
class Guardrails:
    """The input guardrails of the request in which this is made."""

    _gate: _InputGuardrailToolGate | None = field(default_factory=_input_guardrail_tool_gate.get)

    async def passed(self) -> bool:
        """Wait until all have passed, or one has not. Callers go on in the order they came."""
        if self._gate and self._gate.task:
            await asyncio.wait([self._gate.task])
        return self.error() is None

    def error(self) -> BaseException | None:
        """Why they have not passed: one tripped or raised, or they did not finish."""
        if self._gate is None:
            return None
        if self._gate.rejection:
            return InputGuardrailTripwireTriggered(self._gate.rejection)
        if (task := self._gate.task) is None:
            return None
        if not task.done() or task.cancelled():
            return asyncio.CancelledError()
        return task.exception()
