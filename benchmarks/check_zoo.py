"""Published models with their authors' initialization, in small configurations.

None of these had a part in setting the limits of `check`. Each function yields a name, a model and the
model's arguments.
"""

import torch

LANGUAGE_MODELS = """
    gpt_neox gptj opt bloom falcon mistral qwen2 qwen3 qwen3_moe phi phi3 olmo2 stablelm starcoder2 cohere
    granite mpt gpt_bigcode xglm gemma3_text rwkv falcon_mamba
"""
MASKED_MODELS = "roberta distilbert albert electra deberta-v2 modernbert mpnet mobilebert"
TRANSLATORS = "mt5 marian pegasus m2m_100"
TORCHVISION = """
    resnet34 resnet101 resnext50_32x4d densenet121 mobilenet_v3_small shufflenet_v2_x1_0 mnasnet0_5
    regnet_y_400mf squeezenet1_1 vgg13_bn efficientnet_v2_s swin_t
"""
TIMM = """
    convnextv2_atto poolformer_s12 mobilevit_xxs ghostnet_100 repvgg_a0 dla34 hrnet_w18_small seresnet18
    edgenext_xx_small pvt_v2_b0 xcit_nano_12_p16_224 fastvit_t8 rexnet_100 nfnet_l0 cspdarknet53
    convmixer_768_32
"""
KERAS = "MobileNet MobileNetV2 MobileNetV3Small EfficientNetV2B0 ResNet50 ResNet50V2 VGG16 Xception"

_SIZES = {
    64: "hidden_size d_model",
    128: "intermediate_size moe_intermediate_size ffn_dim d_ff hidden_dim encoder_ffn_dim decoder_ffn_dim",
    6: "num_hidden_layers num_decoder_layers decoder_layers",
    4: "num_attention_heads num_key_value_heads decoder_attention_heads num_experts num_local_experts",
    16: "head_dim d_kv rotary_dim",
    32: "embedding_size intra_bottleneck_size",
    2: "num_experts_per_tok",
    500: "vocab_size decoder_vocab_size",
    0: "pad_token_id",
}


def transformers_models():
    import transformers

    transformers.logging.set_verbosity_error()
    tokens = torch.randint(3, 500, (4, 16))
    for names, auto, extra in [
        (LANGUAGE_MODELS, transformers.AutoModelForCausalLM, {}),
        (MASKED_MODELS, transformers.AutoModelForMaskedLM, {}),
        (TRANSLATORS, transformers.AutoModelForSeq2SeqLM, {"decoder_input_ids": tokens}),
    ]:
        for name in names.split():
            usual = transformers.AutoConfig.for_model(name)
            sizes = {key: size for size, keys in _SIZES.items() for key in keys.split()}
            settable = {key: size for key, size in sizes.items() if _is_setting(usual, key)}
            yield name, auto.from_config(type(usual)(**settable)), {"input_ids": tokens, **extra}


def torchvision_models():
    import torchvision

    for name in TORCHVISION.split():
        yield name, torchvision.models.get_model(name), {"x": torch.randn(4, 3, 64, 64)}


def timm_models():
    import timm

    for name in TIMM.split():
        yield name, timm.create_model(name), {"x": torch.randn(4, 3, 64, 64)}


def keras_models():
    import keras

    for name in KERAS.split():
        model = getattr(keras.applications, name)(weights=None, input_shape=(72, 72, 3), classes=10)
        # These two rescale pixels themselves.
        images = (
            torch.rand(4, 72, 72, 3) * 255 if "V3" in name or "Eff" in name else torch.randn(4, 72, 72, 3)
        )
        yield name, model, {"inputs": images.numpy()}


def _is_setting(config, key):
    return hasattr(config, key) and not isinstance(getattr(type(config), key, None), property)
