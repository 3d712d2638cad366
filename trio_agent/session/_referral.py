"""Lets the agent behind a task deal with something that is no answer to the task's question."""

from attrs import evolve

from ..actors.errors import TaskAborted
from ..actors.messages.agents import AgentSpec
from ..tools import FunctionTool
from ._runner import DECLINED, AgentRunner

_SITUATION = (
    "{instructions}\n\nThe user was being asked for something{question}, and has said something "
    "else. Deal with that in a sentence or two, with your tools if they apply. Ask nothing, "
    "because the question will be repeated after your reply. If the user will not answer it, or "
    "wants something that takes more talk, call leave_question instead."
)


class Referral:
    """For one reply the task stays in charge, with its agent's instructions, tools and LLM."""

    def __init__(self, task: AgentRunner, question: str | None) -> None:
        self._task, self._question = task, question

    def as_parent(self, own: AgentSpec) -> tuple[AgentSpec, dict[str, FunctionTool]]:
        async def leave_question() -> None:
            """Give up the question that the user was being asked."""
            self._task.agent.complete(TaskAborted(DECLINED))  # type: ignore[attr-defined]

        parent, tools = self._task.root.build()
        # The tool that is waiting for this task would only start another.
        busy = self._task.agents.tool_calls.awaiting_tasks
        tools = {name: tool for name, tool in tools.items() if name not in busy}
        question = f' ("{self._question}")' if self._question else ""
        spec = evolve(
            own,
            instructions=_SITUATION.format(
                instructions=parent.instructions, question=question
            ).strip(),
            stages=evolve(own.stages, llm=parent.stages.llm, realtime=parent.stages.realtime),
        )
        return spec, {**tools, "leave_question": FunctionTool(leave_question)}

    def begin(self, said: str | None) -> None:
        task = self._task
        task.agents.update("referral", [(task, "referral", self)], task)
        reply = task.session.generate_reply(said)

        async def resume() -> None:
            await reply
            if self.end() and not reply.interrupted and task.agent._outcome is None:  # type: ignore[attr-defined]
                await task.run_hook("on_resume")

        task.session.start_soon(resume)

    def end(self) -> bool:
        """False if the task is over, or has moved on already."""
        task = self._task
        if task.referral is not self or task not in task.agents.live:
            return False
        task.agents.update("referral", [(task, "referral", None)], task)
        return True
