"""Find model weights, and say exactly which ones they are."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from cbmbench.errors import InputError
from cbmbench.files import content_digest, read_json
from cbmbench.integrity import missing_model_files

log = logging.getLogger(__name__)

# A model's own files could otherwise ask for pickle, or for code from the hub. On a GPU, transformers would also
# fetch compiled kernels when training starts, and fail without a network.
NO_CODE = {"trust_remote_code": False}
WEIGHTS_ALONE = NO_CODE | {"weights_only": True, "use_kernels": False, "allow_all_kernels": False}


@dataclass(frozen=True)
class Checkpoint:
    """A hub model at one commit, or a folder with the hash of its content. `folder` is where its files lie."""

    name: str
    revision: str
    config: dict[str, Any]
    on_hub: bool
    folder: Path

    def load(self, loader: Any, **options: Any) -> Any:
        """Call `loader.from_pretrained` for exactly these weights. What is on disk loads without the network."""
        is_tokenizer = "Tokenizer" in loader.__name__
        on_disk = not any(missing_model_files(self.folder, weights=not is_tokenizer, tokenizer=is_tokenizer))
        return self._load(loader.from_pretrained, on_disk, (NO_CODE if is_tokenizer else WEIGHTS_ALONE) | options)

    def load_sentence_transformer(self, device: str, **model_options: Any) -> Any:
        from sentence_transformers import SentenceTransformer

        options = {"device": device, "model_kwargs": WEIGHTS_ALONE | model_options}
        return self._load(SentenceTransformer, self._has_embedder(), options)

    def download_embedder(self) -> None:
        if not self._has_embedder():
            self.load_sentence_transformer("cpu")

    def weight_files(self) -> list[Path]:
        """The safetensors files that transformers loads, where there are any, without variants such as fp16."""
        return sorted(self.folder.glob("model.safetensors")) or sorted(self.folder.glob("model-*-of-*.safetensors"))

    def embedder_settings(self) -> dict[str, Any]:
        """Its config_sentence_transformers.json, which holds its prompts."""
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import RemoteEntryNotFoundError

        file = self.folder / "config_sentence_transformers.json"
        if not file.is_file() and not self._has_embedder():
            try:
                with suppress(RemoteEntryNotFoundError):
                    hf_hub_download(self.name, file.name, revision=self.revision)
            except Exception as error:
                raise _unavailable(self.name, error) from None
        return read_json(file) if file.is_file() else {}

    def _has_embedder(self) -> bool:
        from huggingface_hub import try_to_load_from_cache

        # A model that was downloaded as a backbone lacks its pooling, and would silently get the default one.
        knows_modules = not self.on_hub or try_to_load_from_cache(self.name, "modules.json", revision=self.revision)
        return bool(knows_modules) and not any(missing_model_files(self.folder))

    def _load(self, load: Callable[..., Any], on_disk: bool, options: dict[str, Any]) -> Any:
        is_here = on_disk or not self.on_hub  # by its name, even local_files_only asks the hub
        try:
            return load(str(self.folder), **options) if is_here else load(self.name, revision=self.revision, **options)
        except (OSError, ValueError, UnpicklingError) as error:
            if isinstance(error, OSError) and not is_here:
                raise _unavailable(self.name, error) from None
            cause = str(error).strip().partition("\n")[0].partition(". ")[0][:300]
            raise InputError(
                f"Cannot load {self.name}: {cause}. cbmbench runs no code that comes with a model."
            ) from None


def find_checkpoint(name: str, revision: str | None = None) -> Checkpoint:
    """A hub model comes at `revision`, if one is given. A folder comes as it is now."""
    folder = Path(name)
    if not folder.is_dir():
        return _hub_checkpoint(name, _hub_config(name, revision))
    files = [(str(file.resolve()), file.stat()) for file in folder.rglob("*")]
    return _folder_checkpoint(name, tuple(sorted((file, stat.st_size, stat.st_ctime_ns) for file, stat in files)))


def is_downloaded(name: str, revision: str) -> bool:
    from huggingface_hub import try_to_load_from_cache

    return not Path(name).is_dir() and isinstance(try_to_load_from_cache(name, "config.json", revision=revision), str)


@cache
def _folder_checkpoint(name: str, _state: object) -> Checkpoint:
    folder = Path(name)
    is_static_embedder = (folder / "modules.json").is_file() and not (folder / "config.json").is_file()
    config = {} if is_static_embedder and read_json(folder / "modules.json") else read_json(folder / "config.json")
    if missing := next(missing_model_files(folder), None):
        raise InputError(f"{folder / missing} is missing. Copy the whole model folder again.")
    return Checkpoint(name, content_digest(folder), config, False, folder)


@cache
def _hub_checkpoint(name: str, config: Path) -> Checkpoint:
    if any(missing_model_files(config.parent, tokenizer=False)):
        log.info("%s is downloaded when it is first used, which can take minutes.", name)
    content = read_json(config) if config.name == "config.json" else {}
    return Checkpoint(name, config.parent.name, content, True, config.parent)


@cache
def _hub_config(name: str, revision: str | None) -> Path:
    """config.json, or the modules.json of a static embedder, which has none."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    try:
        # The downloaded revision wins, so that an upstream commit does not orphan cached answers.
        for file in ("config.json", "modules.json"):
            if isinstance(found := try_to_load_from_cache(name, file, revision=revision), str):
                return Path(found)
        try:
            return Path(hf_hub_download(name, "config.json", revision=revision))
        except RemoteEntryNotFoundError:
            return Path(hf_hub_download(name, "modules.json", revision=revision))
    except Exception as error:
        raise _unavailable(name, error) from None


def _unavailable(name: str, error: Exception) -> InputError:
    return InputError(
        f"Cannot get the model '{name}' from the Hugging Face hub ({type(error).__name__}). "
        "Check its full id and your network, set HF_TOKEN if it is gated, or give a local folder."
    )
