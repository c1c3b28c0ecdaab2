"""Write a Llama-architecture safetensors folder as an F16 GGUF file.

Usage: llama_to_gguf.py FOLDER OUTPUT PRE_TOKENIZER

It needs numpy and gguf only, and the same input gives the same bytes.
It handles byte-level BPE vocabularies, as in SmolLM2.
"""

import json
import struct
import sys
from pathlib import Path

import gguf
import numpy as np


def tensors(path):
    """Yield each tensor of a safetensors file as float32, in name order."""
    data = np.memmap(path, dtype=np.uint8, mode="r")
    (length,) = struct.unpack("<Q", data[:8].tobytes())
    index = json.loads(data[8 : 8 + length].tobytes())
    index.pop("__metadata__", None)
    for name, entry in sorted(index.items()):
        start, end = (8 + length + offset for offset in entry["data_offsets"])
        raw = data[start:end]
        if entry["dtype"] == "BF16":
            # numpy has no bfloat16, which is the top half of a float32.
            values = (raw.view("<u2").astype(np.uint32) << 16).view(np.float32)
        else:
            values = raw.view({"F16": "<f2", "F32": "<f4"}[entry["dtype"]])
        yield name, values.astype(np.float32).reshape(entry["shape"])


def interleave_rows(weight, heads):
    """llama.cpp rotates neighbouring rows; transformers rotates the two halves of a head."""
    halves = weight.reshape(heads, 2, -1, weight.shape[1])
    return halves.swapaxes(1, 2).reshape(weight.shape)


def add_shape(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)


def add_vocabulary(writer, config, tokenizer, template, pre_tokenizer):
    ids = tokenizer["model"]["vocab"]
    special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types(
        [gguf.TokenType.CONTROL if n in special else gguf.TokenType.NORMAL for n in range(len(ids))]
    )
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(template)


def main(folder, output, pre_tokenizer):
    def load(name):
        return json.loads((Path(folder) / name).read_text(encoding="utf-8"))

    config = load("config.json")
    writer = gguf.GGUFWriter(output, "llama")
    add_shape(writer, config)
    template = load("tokenizer_config.json")["chat_template"]
    add_vocabulary(writer, config, load("tokenizer.json"), template, pre_tokenizer)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for shard in sorted(Path(folder).glob("*.safetensors")):
        for name, weight in tensors(shard):
            if name.endswith("q_proj.weight"):
                weight = interleave_rows(weight, config["num_attention_heads"])
            elif name.endswith("k_proj.weight"):
                weight = interleave_rows(weight, config["num_key_value_heads"])
            if weight.ndim > 1:
                weight = weight.astype(np.float16)
            writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), weight)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
