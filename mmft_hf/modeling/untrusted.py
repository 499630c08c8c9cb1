"""A model's folder may be a stranger's. Every config that comes from one passes through here."""

from typing import Any

from transformers import AutoConfig, PretrainedConfig

# With these a config has `transformers` import code, fetch a kernel or read a file of the config's choice.
_NAMES_CODE = {"auto_map", "custom_pipelines", "quantization_config", "transformers_weights"}
_NAMES_CODE |= {"attn_implementation", "experts_implementation", "kernel_config", "use_kernels"}


def without_code(settings: dict[str, Any]) -> dict[str, Any]:
    """A config's entries, and those of the configs inside it, but for any that name code."""
    return {
        name: without_code(value) if isinstance(value, dict) and name != "label2id" else value
        for name, value in settings.items()
        if str(name).lstrip("_").removesuffix("_internal") not in _NAMES_CODE
    }


def stock_config(settings: dict[str, Any]) -> PretrainedConfig:
    """The config of a model that `transformers` has its own code for."""
    try:
        return AutoConfig.for_model(**without_code({"model_type": None} | settings))
    except ValueError as error:
        if "Unrecognized model identifier" not in str(error):
            raise
        raise ValueError(
            f"transformers has no model of the type {settings.get('model_type')!r}, and a model's own code is never "
            "run. Choose another model, or upgrade transformers."
        ) from None
