"""Converting a small Llama-family model from safetensors to GGUF, without PyTorch."""

import json
from pathlib import Path
from typing import Any

import gguf
from gguf.utility import SafetensorsLocal
from numpy.typing import NDArray

from runwire.protocol.errors import SetupError

# llama.cpp knows each way of splitting text by a name.
_PRE_TOKENIZERS = {("Digits", "ByteLevel"): "smollm", ("ByteLevel",): "gpt-2"}
_TYPES = {
    "BF16": gguf.GGMLQuantizationType.BF16,
    "F16": gguf.GGMLQuantizationType.F16,
    "F32": gguf.GGMLQuantizationType.F32,
}


def describe(folder: Path) -> tuple[dict[str, Any], dict[str, Any], str]:
    """The configuration, the tokenizer and llama.cpp's name for it. Refuses what would convert wrongly."""
    config = json.loads((folder / "config.json").read_bytes())
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    splitter = tokenizer.get("pre_tokenizer") or {}
    steps = tuple(step.get("type") for step in splitter.get("pretokenizers", [splitter]))
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    scaled = rope.get("rope_type", rope.get("type", "default")) != "default"
    if config.get("model_type") != "llama" or scaled or steps not in _PRE_TOKENIZERS:
        raise SetupError("only plain Llama models such as SmolLM2 can be converted. Use a GGUF build of it.")
    return {**rope, **config}, tokenizer, _PRE_TOKENIZERS[steps]


def convert(folder: Path, target: Path) -> None:
    config, tokenizer, splitter = describe(folder)
    heads = config["num_attention_heads"]
    kv_heads = config.get("num_key_value_heads", heads)
    head_size = config.get("head_dim") or config["hidden_size"] // heads

    writer = gguf.GGUFWriter(target, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(kv_heads)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config.get("rope_theta", 10_000))
    _add_vocabulary(writer, tokenizer, splitter, config["vocab_size"])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for file in sorted(folder.glob("model*.safetensors")):
        with SafetensorsLocal(file) as tensors:
            for theirs, tensor in tensors.items():
                name = names.get_name(theirs, try_suffixes=(".weight", ".bias"))
                if name is None or tensor.dtype not in _TYPES:
                    raise SetupError(f"its tensor {theirs} cannot be converted. Use a GGUF build of it.")
                values = gguf.dequantize(tensor.mmap_bytes(), _TYPES[tensor.dtype]).reshape(tensor.shape)
                if ".attn_q." in name or ".attn_k." in name:
                    values = _interleave(values, heads if ".attn_q." in name else kv_heads)
                # Eight bits a weight, in blocks of 32: half the size and about twice the speed.
                if values.ndim == 2 and values.shape[1] % 32 == 0:
                    kind = gguf.GGMLQuantizationType.Q8_0
                    writer.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)
                else:
                    writer.add_tensor(name, values)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_vocabulary(writer: gguf.GGUFWriter, tokenizer: dict[str, Any], splitter: str, size: int) -> None:
    tokens = [(f"[PAD{index}]", gguf.TokenType.UNUSED) for index in range(size)]
    for text, index in tokenizer["model"]["vocab"].items():
        tokens[index] = (text, gguf.TokenType.NORMAL)
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = (added["content"], kind)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])


def _interleave(values: NDArray[Any], heads: int) -> NDArray[Any]:
    """Transformers rotates the two halves of each head against each other; llama.cpp rotates neighbours."""
    return values.reshape(heads, 2, -1, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)
