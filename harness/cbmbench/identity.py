"""What tells one model from another."""

from dataclasses import dataclass
from functools import cached_property

from cbmbench.storage import digest


@dataclass(frozen=True)
class ModelIdentity:
    provider: str
    model: str
    endpoint: str | None = None
    revision: str | None = None
    precision: str | None = None
    # Decides how prompts are cut, but not the answer to a given prompt, so it is no part of `key`.
    context_window: int | None = None

    @cached_property
    def name(self) -> str:
        return f"{self.provider}:{self.model}"

    @property
    def embedded(self) -> bool:
        return self.provider == "local"

    @cached_property
    def key(self) -> str:
        return digest([self.provider, self.model, self.endpoint, self.revision, self.precision])
