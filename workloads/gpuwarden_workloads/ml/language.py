"""Language models as the transformers package builds them, with random weights."""

import torch
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    GPT2Config,
    GPT2LMHeadModel,
    T5Config,
    T5ForConditionalGeneration,
)

from .feed import Batch
from .loop import Model, family

HEAD_WIDTH = 64


def next_token_batch(vocabulary: int, batch: int, length: int) -> Batch:
    """Random text, and the same text one token on."""
    tokens = torch.randint(vocabulary, (batch, length + 1))
    return tokens[:, :-1].contiguous(), tokens[:, 1:].contiguous()


@family
def gpt2(*, depth: int, width: int, batch: int, length: int, vocabulary: int = 50257) -> Model:
    """A decoder that predicts each next token."""
    config = GPT2Config(
        vocab_size=vocabulary,
        n_positions=length,
        n_embd=width,
        n_layer=depth,
        n_head=width // HEAD_WIDTH,
        bos_token_id=0,
        eos_token_id=0,
    )
    network = GPT2LMHeadModel(config)
    return Model(
        network,
        lambda: next_token_batch(vocabulary, batch, length),
        lambda data: network(input_ids=data[0], use_cache=False).logits,
        blocks=list(network.transformer.h),
        layers=depth,
    )


@family
def bert(*, depth: int, width: int, batch: int, length: int, vocabulary: int = 30522) -> Model:
    """An encoder that classifies passages."""
    labels = 8
    config = BertConfig(
        vocab_size=vocabulary,
        hidden_size=width,
        num_hidden_layers=depth,
        num_attention_heads=width // HEAD_WIDTH,
        intermediate_size=4 * width,
        max_position_embeddings=length,
        num_labels=labels,
    )
    network = BertForSequenceClassification(config)
    return Model(
        network,
        lambda: (torch.randint(vocabulary, (batch, length)), torch.randint(labels, (batch,))),
        lambda data: network(input_ids=data[0]).logits,
        blocks=list(network.bert.encoder.layer),
        layers=depth,
    )


@family
def t5(
    *, depth: int, width: int, batch: int, length: int, target_length: int, vocabulary: int = 32128
) -> Model:
    """An encoder and a decoder, of `depth` layers each."""
    config = T5Config(
        vocab_size=vocabulary,
        d_model=width,
        d_ff=4 * width,
        num_layers=depth,
        num_heads=width // HEAD_WIDTH,
    )
    network = T5ForConditionalGeneration(config)

    def make() -> Batch:
        source = torch.randint(vocabulary, (batch, length))
        return source, *next_token_batch(vocabulary, batch, target_length)

    return Model(
        network,
        make,
        lambda data: network(input_ids=data[0], decoder_input_ids=data[1], use_cache=False).logits,
        blocks=[*network.encoder.block, *network.decoder.block],
    )
