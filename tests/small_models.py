"""Any transformers architecture, cut down in size."""

import transformers

_LIMITS = {
    2: "num_hidden_layers num_layers n_layer n_layers encoder_layers decoder_layers num_decoder_layers depth",
    4: "num_local_experts num_experts n_routed_experts",
    1000: "vocab_size vocab_size_per_layer_input text_vocab_size",
    128: "intermediate_size moe_intermediate_size ffn_dim encoder_ffn_dim decoder_ffn_dim d_ff",
}
_TINY = {"hidden_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}


def shrunk(config, *, narrow=False):
    """Lower the depth and the sizes that most architectures let vary, in `config` and those inside it."""
    for limit, names in _LIMITS.items():
        for name in names.split():
            if isinstance(vars(config).get(name), int):
                setattr(config, name, min(getattr(config, name), limit))
    heads = vars(config).get("num_attention_heads")
    if narrow and isinstance(heads, int) and isinstance(vars(config).get("hidden_size"), int):
        config.hidden_size = min(config.hidden_size, 16 * heads)
    for name, value in vars(config).items():
        if isinstance(value, transformers.PretrainedConfig):
            shrunk(value, narrow=narrow)
        elif name.endswith("token_id") and isinstance(value, int):
            setattr(config, name, min(value, 3))
    return config


def tiny(model_type, auto="AutoModel", **options):
    """Return a constructor for a model of width 64."""
    config = transformers.AutoConfig.for_model(model_type)
    sizes = {
        name: size for name, size in _TINY.items() if name in vars(config) or name in config.attribute_map
    }
    if model_type == "whisper":
        sizes |= {"decoder_attention_heads": 4}
    config = shrunk(transformers.AutoConfig.for_model(model_type, **sizes | options))
    return lambda: getattr(transformers, auto).from_config(config)
