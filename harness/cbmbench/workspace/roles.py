"""Resolve a run's model settings, each only when a method first needs it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from cbmbench import plugins
from cbmbench.accounting.prices import FREE, Price, find_price, known_context_window, parse_prices
from cbmbench.accounting.usage import ModelIdentity
from cbmbench.api.llm import Provider
from cbmbench.cache.answers import Answers, Thinking
from cbmbench.errors import InputError
from cbmbench.models.backend import Backend, ReplayBackend
from cbmbench.models.checkpoints import Checkpoint, find_checkpoint, is_downloaded
from cbmbench.models.embedder import missing_prompt
from cbmbench.models.hosted.backend import HostedBackend
from cbmbench.models.local.backend import LocalBackend, engine_version, kind_of, known_original
from cbmbench.models.onnx_graph import BertEmbedder
from cbmbench.models.runtime import choose_device, choose_precision, language_model_precision
from cbmbench.workspace.settings import Settings

LLM_ROLES = ("llm", "annotator", "judge")


class Models:
    """Roles are those of `LLM_ROLES`, 'embedder', 'torch' (the precision) and 'checkpoint:NAME'."""

    def __init__(self, settings: Settings, answers: Answers, fitted_with: Iterable[ModelIdentity] = ()) -> None:
        """A saved model gives the models that it was `fitted_with`, and gets their revisions and prompts."""
        self._fitted_with = {identity.model: identity for identity in fitted_with}
        self.settings = settings
        self._answers = answers
        self._identities: dict[str, ModelIdentity] = {}
        self._backends: dict[str, Backend] = {}
        names = dict.fromkeys(settings.model_for(role) for role in LLM_ROLES)
        self.hosted = [name for name in names if not name.startswith("local:")]
        self._given_prices = parse_prices(settings.price, self.hosted)

    def check(self, will_call: bool) -> None:
        """Refuse now what would fail after the first cells have run."""
        if self.settings.base_url and all(name.split(":")[0] in ("openai", "deepseek", "qwen") for name in self.hosted):
            raise InputError("--base-url goes with compatible:MODEL. Use that provider, or leave it out.")
        if self.settings.reasoning_effort and not self.hosted:
            raise InputError(
                "--reasoning-effort is for hosted models; local ones answer without thinking. Leave it out."
            )
        if self.settings.replay:
            return
        for name in self.hosted:
            provider = self._provider(name)
            if will_call:
                provider.check()
            if self.settings.budget is not None and self.price(name) is None:
                raise InputError(
                    f"--budget needs a price, and none is known for {name}. "
                    f"Add --price {name}=IN,OUT in dollars a million tokens, or use --max-calls."
                )

    def identity(self, role: str) -> ModelIdentity:
        if role not in self._identities:
            self._identities[role] = self._resolve(role)
        return self._identities[role]

    def are_current(self, used: Mapping[str, ModelIdentity]) -> bool:
        return all(self.identity(role) == identity for role, identity in used.items())

    def backend(self, role: str) -> Backend:
        identity = self.identity(role)
        if self.settings.replay:
            return ReplayBackend()
        if identity.is_local:
            return LocalBackend(identity, self.settings.device)
        if identity.name not in self._backends:
            thinking = self._answers.thinking(identity) or Thinking()
            provider, price = self._provider(identity.name), self.price(identity.name)
            self._backends.setdefault(
                identity.name, HostedBackend(provider, price, self.settings.concurrency, thinking)
            )
        return self._backends[identity.name]

    def price(self, name: str) -> Price | None:
        if name.startswith("local:"):
            return FREE
        return self._given_prices.get(name) or find_price(name)

    def _resolve(self, role: str) -> ModelIdentity:
        if role in LLM_ROLES:
            found = self._recalled(role) if self.settings.replay else self._language_model(role)
            return replace(found, context_window=self.settings.context_window or found.context_window)
        if role.startswith("checkpoint:"):
            name = role.partition(":")[2]
            return ModelIdentity("checkpoint", name, revision=self._checkpoint(name).revision)
        if role == "torch":
            return ModelIdentity("torch", "precision", precision=self._precision())
        name = self.settings.embedder
        if "/" not in name and not Path(name).is_dir():
            name = f"sentence-transformers/{name}"
        checkpoint = self._checkpoint(name)
        prompt = self._fitted_with[name].prompt if name in self._fitted_with else missing_prompt(checkpoint)
        precision = "int8" if self.settings.int8_embedder and BertEmbedder.of(checkpoint) else self._precision()
        return ModelIdentity("embedder", name, revision=checkpoint.revision, precision=precision, prompt=prompt)

    def _checkpoint(self, name: str) -> Checkpoint:
        revision = self._fitted_with[name].revision if name in self._fitted_with else None
        return find_checkpoint(name, revision if revision and is_downloaded(name, revision) else None)

    def _effort(self, name: str) -> str | None:
        """Like a --price without a name, it is for the first hosted model."""
        return self.settings.reasoning_effort if name in self.hosted[:1] else None

    def _precision(self) -> str:
        """Of what runs in torch, apart from language models."""
        if self.settings.precision == "int8":
            return "fp32"
        if self.settings.replay and self.settings.precision == "auto":
            for name in ("torch:precision", f"embedder:{self.settings.embedder}"):
                if recalled := self._answers.recall(name):
                    return str(recalled.precision)
        return choose_precision(self.settings.precision, self.settings.device)

    def _local_precision(self, role: str, model: str) -> str:
        # What a hosted model is asked follows from these answers, and it must not be asked anew after an upgrade.
        if self.hosted and role != "judge":
            is_apple = self.settings.precision == "auto" and choose_device(self.settings.device) == "mps"
            return "fp32" if is_apple else choose_precision(self.settings.precision, self.settings.device)
        return language_model_precision(self.settings.precision, self.settings.device, model)

    def _recalled(self, role: str) -> ModelIdentity:
        name = self.settings.model_for(role)
        if found := self._answers.recall(name, self.settings.precision):
            return replace(found, reasoning_effort=self._effort(name))
        raise InputError(
            f"--replay: the cache has no answers of {name}. Run 'cbmbench cache import FILE' first, "
            f"and give the --{role} that the export was made with."
        )

    def _language_model(self, role: str) -> ModelIdentity:
        name = self.settings.model_for(role)
        provider, _, model = name.partition(":")
        if provider != "local":
            endpoint = self._provider(name).endpoint
            return ModelIdentity(
                provider,
                model,
                endpoint,
                context_window=known_context_window(name),
                reasoning_effort=self._effort(name),
            )
        checkpoint = self._checkpoint(model)
        if kind_of(checkpoint) != "decoder" and role == "llm":
            raise InputError(f"{model} can annotate but not chat. Give it as --annotator, and a chat model as --llm.")
        window, original = checkpoint.config.get("max_position_embeddings"), known_original(checkpoint)
        return ModelIdentity(
            provider,
            model,
            None,
            checkpoint.revision,
            self._local_precision(role, original or model),
            window,
            engine=engine_version(checkpoint),
            copy_of=original,
        )

    def _provider(self, name: str) -> Provider:
        provider, _, model = name.partition(":")
        loaded = plugins.load_class("LLM provider", provider, Provider)(model, self.settings.base_url)
        loaded.reasoning_effort, loaded.service_tier = self._effort(name), self.settings.service_tier
        return loaded
