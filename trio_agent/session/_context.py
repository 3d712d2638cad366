"""What the model is shown in place of the call's history."""

from collections.abc import Iterable, Mapping

from attrs import evolve, field, frozen

from ..actors.messages.chat import AgentConfigUpdate, ChatItem
from ..actors.policy.conversation.requests import INSTRUCTIONS_ID, known_items


@frozen(eq=False)
class ModelContext:
    items: tuple[ChatItem, ...] = ()
    replaced: Mapping[str, ChatItem] = field(factory=dict)
    """The history's items that `items` stands for. Later ones follow it."""

    @classmethod
    def of(cls, items: Iterable[ChatItem], replaced: Iterable[ChatItem] = ()) -> "ModelContext":
        """`agent.chat_ctx` shows the agent's settings as items, which are not the context's own."""
        said = (
            i for i in items if i.id != INSTRUCTIONS_ID and not isinstance(i, AgentConfigUpdate)
        )
        return cls(tuple(said), {item.id: item for item in replaced})

    def plus(self, more: "ModelContext") -> "ModelContext":
        return evolve(self, items=(*self.items, *more.items)) if more.items else self

    def with_history(self, history: Iterable[ChatItem]) -> list[ChatItem]:
        return known_items(self.items, self.replaced, history)
