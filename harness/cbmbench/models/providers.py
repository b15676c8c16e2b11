"""Registers the built-in LLM providers."""

from collections.abc import Callable

from cbmbench.hookspecs import hookimpl


@hookimpl
def register_llm_providers(register: Callable[..., None]) -> None:
    hosted = "cbmbench.models.hosted.providers"
    register("openai", f"{hosted}:OpenAI", "OpenAI's API; needs OPENAI_API_KEY")
    register("deepseek", f"{hosted}:DeepSeek", "DeepSeek's API; needs DEEPSEEK_API_KEY")
    register("qwen", f"{hosted}:Qwen", "Alibaba Model Studio, international; needs DASHSCOPE_API_KEY")
    register(
        "compatible",
        f"{hosted}:Compatible",
        "Any OpenAI-compatible server at --base-url; sends CBMBENCH_API_KEY if set",
    )
    register("local", "cbmbench.models.local.backend:LocalBackend", "A Hugging Face model or folder, run in process")
