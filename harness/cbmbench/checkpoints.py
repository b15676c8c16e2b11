"""Find model weights, and say exactly which ones they are."""

import logging
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from cbmbench.errors import InputError
from cbmbench.storage import content_digest, read_json

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpoint:
    """A hub model at one commit, or a folder with the hash of its content."""

    name: str
    revision: str
    config: dict[str, Any]
    on_hub: bool

    def load(self, loader: Any, **options: Any) -> Any:
        """Call `loader.from_pretrained` for exactly these weights."""
        return loader.from_pretrained(self.name, revision=self.hub_revision, **options)

    @property
    def hub_revision(self) -> str | None:
        return self.revision if self.on_hub else None


def find_checkpoint(name: str, revision: str | None = None) -> Checkpoint:
    """A hub model comes at `revision`, if one is given. A folder comes as it is now."""
    folder = Path(name)
    if not folder.is_dir():
        return _hub_checkpoint(name, _hub_config(name, revision))
    state = tuple(sorted((str(file), file.stat().st_mtime_ns) for file in folder.rglob("*")))
    return _folder_checkpoint(name, state)


@cache
def _folder_checkpoint(name: str, _state: object) -> Checkpoint:
    return Checkpoint(name, content_digest(Path(name)), read_json(Path(name, "config.json")), on_hub=False)


@cache
def _hub_checkpoint(name: str, config: Path) -> Checkpoint:
    if not any(config.parent.glob("*.safetensors")) and not any(config.parent.glob("*.bin")):
        log.info("%s is downloaded when it is first used, which can take minutes.", name)
    return Checkpoint(name, config.parent.name, read_json(config), on_hub=True)


@cache
def _hub_config(name: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        # The downloaded revision wins, so that an upstream commit does not orphan cached answers.
        found = try_to_load_from_cache(name, "config.json", revision=revision)
        return Path(found if isinstance(found, str) else hf_hub_download(name, "config.json", revision=revision))
    except Exception as error:
        raise InputError(
            f"Cannot get the model '{name}' from the Hugging Face hub ({type(error).__name__}). "
            "Check its full id and your network, set HF_TOKEN if it is gated, or give a local folder."
        ) from None
