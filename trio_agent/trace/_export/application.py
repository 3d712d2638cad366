"""The application in an exported scenario: its agents and tasks, with their hooks and tools."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from .._call import Job, RecordedCall, latest
from .._fields import Record
from .agent import LONGER
from .caller import seconds

REACTION = 0.002
"""What a hook or a tool did must come after the event that started it."""
_AT_ONCE = 0.02
_LEAVE = "leave_question"
"""The tool that a task has only while it refers to its parent."""


class Application:
    def __init__(self, recorded: RecordedCall) -> None:
        self._recorded, trace = recorded, recorded.trace
        self.specs: dict[int, list[Record]] = defaultdict(list)
        """By agent."""
        for spec in recorded.specs.values():
            self.specs[spec["agent"]].append(spec)
        self.tool_names = {name for agent in self.specs for name in self.tools_of(agent)}
        self._privacy = trace.of_type("privacy_changed")
        self._began = {self._task_of(each): each["t"] for each in trace.of_type("begin_task")}
        self._task_ends = trace.of_type("task_over")
        self._over = {each["agent"]: each["t"] for each in self._task_ends}
        self._endings = {each["agent"]: each for each in reversed(trace.of_type("end_task"))}
        named = {each["handoff"] for each in trace.of_type("tool_finished")}
        named |= {each["agent"] for each in trace.of_type("hand_off")} | self._began.keys()
        self.names = {n: f"{specs[0]['name']}_{n}" for n, specs in self.specs.items() if n in named}
        """Of the agents that get an `[agents.NAME]`."""
        self._hooks: dict[tuple[str, int], list[Job]] = defaultdict(list)
        for job in recorded.jobs.values():
            self._hooks[job.start.get("hook", ""), job.start["agent"]].append(job)

    def _task_of(self, begin: Record) -> int:
        return int(self._recorded.specs[begin["spec"]]["agent"])

    def greeting(self, agent: int) -> Record | None:
        """The plain `say` with which its `on_enter` began."""
        for job in self._hooks["enter", agent][:1]:
            for first in job.requests[:1]:
                is_plain = first["type"] == "say" and first["text"] and first["stored"]
                is_plain = is_plain and not first["protected"] and not self.is_public(first)
                return first if is_plain and first["t"] - job.t < _AT_ONCE else None
        return None

    def is_public(self, say: Record) -> bool:
        """It was said openly during a private task."""
        change = latest(self._privacy, say["t"])
        return bool(change and change["private"] and not say["private"])

    def referral(self, job: Job) -> Record | None:
        """The reply for which this run of a task's hook or tool brought in the parent agent."""
        if job.start["agent"] in self._began:
            for before, request in pairwise(job.requests):
                if (before["type"], request["type"]) == ("update_agent", "reply"):
                    offered = self._recorded.specs[before["spec"]]["tools"]
                    return request if any(t["name"] == _LEAVE for t in offered) else None
        return None

    def tools_of(self, agent: int) -> set[str]:
        offers = [{tool["name"] for tool in spec["tools"]} for spec in self.specs[agent]]
        return {name for names in offers if _LEAVE not in names for name in names}

    def behaviour(self, agent: int) -> Record:
        """The keys of an agent's table that stand for its hooks."""
        greeting, spec = self.greeting(agent), self.specs[agent][0]
        table = {
            "private": spec["private"],
            "greeting": greeting["text"] if greeting else None,
            "steps": [step for job in self._hooks["enter", agent][:1] for step in self._steps(job)],
            "turn_hook": self._turn_hook(agent) if spec["turn_hook"] else None,
        }
        if (ending := self._endings.get(agent)) and agent in self._began:
            job = self._recorded.jobs.get(ending["job"])
            if job is None or not self._completes(job):
                table["complete_after"] = seconds(ending["t"] - self._began[agent] + 2 * REACTION)
        return table

    def _completes(self, job: Job) -> bool:
        """The last thing that this turn hook or tool did was to end its own task."""
        ending = self._endings.get(job.start["agent"])
        if ending is None or job.end is None or job.start.get("hook") in ("enter", "exit"):
            return False
        return bool(ending["job"] == job.start["job"] and job.end["t"] - ending["t"] < _AT_ONCE)

    def _timed_steps(self, job: Job) -> Iterator[tuple[Record, float]]:
        """Each with the time at which it was over."""
        reached = job.t
        for request in job.requests:
            delay = seconds(request["t"] - reached)
            if request["type"] == "begin_task":
                task = self._task_of(request)
                before = latest(self._task_ends, request["t"])
                if before and before["t"] > max(reached, request["t"] - _AT_ONCE):
                    # It was waiting for that task, which its timeout must not count.
                    delay = seconds(self._began.get(before["agent"], 0.0) + REACTION - reached)
                reached = self._over.get(task, self._recorded.trace.duration)
                yield {"delay": delay, "task": self.names[task]}, reached
            elif request["type"] == "tool_progress":
                reached = max(reached, request["t"])
                yield {"delay": delay, "update": request["text"]}, reached

    def _steps(self, job: Job) -> list[Record]:
        return [step for step, _ in self._timed_steps(job)]

    def _run(self, job: Job) -> Record:
        """What a turn hook's run and a tool's have in common."""
        since = max([job.t, *(over for _, over in self._timed_steps(job))])
        end = job.end or {"t": self._recorded.trace.duration, "outcome": "cancelled"}
        if end.get("outcome") in ("cancelled", "timed_out"):
            margin = LONGER
        else:
            # It must not end before the actions that stand for its requests.
            stepwise = ("begin_task", "end_task", "tool_progress", "error")
            margin = 2 * REACTION * any(each["type"] not in stepwise for each in job.requests)
        delay = seconds(end["t"] - since + margin)
        run = {"steps": self._steps(job), "delay": delay, "complete": self._completes(job)}
        reply = self.referral(job)
        return run | ({"refer": True, "said": reply["user_input"]} if reply else {})

    def _turn_hook(self, agent: int) -> Record:
        runs = [
            {**self._run(job), "stop": end.get("reply") is False, "text": end.get("text")}
            for job in self._hooks["turn", agent]
            for end in [job.end or {}]
        ]
        return runs[0] if runs and all(run == runs[0] for run in runs) else {"runs": runs}

    def tools(self) -> list[Record]:
        specs = self._recorded.specs.values()
        known = {tool["name"]: tool for spec in specs for tool in spec["tools"]}
        known.pop(_LEAVE, None)
        runs: dict[str, list[Record]] = {name: [] for name in known}
        for job in self._recorded.jobs.values():
            if job.start.get("name") in known and (job.began or not _has_broken_arguments(job)):
                runs[job.start["name"]].append(self._run(job) | self._outcome(job))
        return [
            {**tool, **runs[name][0]} if len(runs[name]) == 1 else {**tool, "runs": runs[name]}
            for name, tool in known.items()
        ]

    def _outcome(self, job: Job) -> Record:
        end = job.end
        if end is None or end["outcome"] in ("cancelled", "timed_out"):
            return {}
        if end["outcome"] == "failed" and job.crash is not None:
            return {"raises": job.crash or "failed"}
        if end["outcome"] in ("failed", "aborted"):
            return {"error": end["output"] or "failed"}
        handoff = self.names.get(end["handoff"])
        return {
            "handoff": handoff,
            "returns": (end["output"] or None) if handoff else end["output"],
        }


def _has_broken_arguments(job: Job) -> bool:
    try:
        return not isinstance(json.loads(job.start["arguments"] or "{}"), dict)
    except ValueError:
        return True
