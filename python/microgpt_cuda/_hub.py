"""From a model's name to its files."""

import os
from pathlib import Path

from .errors import ModelError

FILES = ["*.json", "*.jinja", "*.safetensors", "merges.txt"]
NAMED_TEMPLATES = ["config.json", "additional_chat_templates/*"]
OTHER_WEIGHTS = ["*/*", "consolidated*"]  # checkpoints, exports, and a second copy for Mistral's own code


def locate(model: str | os.PathLike[str], revision: str | None = None) -> Path:
    """A path stays as it is. Any other str is downloaded, unless it is in the Hugging Face cache."""
    if not isinstance(model, str) or os.path.lexists(model) or model.startswith((".", "/", "~")):
        return Path(model).expanduser()
    import huggingface_hub as hub  # it takes longer to import than all the rest

    try:
        if model.endswith(".gguf") and model.count("/") >= 2:
            owner, name, file = model.split("/", 2)
            return Path(hub.hf_hub_download(f"{owner}/{name}", file, revision=revision))
        hub.snapshot_download(model, revision=revision, allow_patterns=FILES, ignore_patterns=OTHER_WEIGHTS)
        return Path(hub.snapshot_download(model, revision=revision, allow_patterns=NAMED_TEMPLATES))
    except Exception as error:  # its own and its HTTP client's have no other base in common
        cause = " ".join(str(error).split())
        raise ModelError(f"there is no file or folder {model!r}, and the hub gave none: {cause}") from error
