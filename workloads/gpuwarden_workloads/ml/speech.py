"""Whisper-like transcription: one pass of the encoder, then many of the decoder."""

from collections.abc import Iterator

import torch
from transformers import WhisperConfig, WhisperForConditionalGeneration

from ..device import open_device
from ..job import Context, Job, require_finite
from . import feed

MEL_BANDS = 80


def transcribe(
    context: Context, *, depth: int, width: int, batch: int, new_tokens: int, frames: int = 3000
) -> Job:
    """Greedy FP16 transcription of batches of 30 s clips."""
    device = open_device(context)
    config = WhisperConfig(
        num_mel_bins=MEL_BANDS,
        d_model=width,
        encoder_layers=depth,
        decoder_layers=depth,
        encoder_attention_heads=width // 64,
        decoder_attention_heads=width // 64,
        encoder_ffn_dim=4 * width,
        decoder_ffn_dim=4 * width,
        max_source_positions=frames // 2,
    )
    with device:
        network = WhisperForConditionalGeneration(config).half().eval().requires_grad_(False)
    clips = feed.from_pinned_memory(
        lambda: (torch.randn(batch, MEL_BANDS, frames, device=device).half(),), device
    )

    def steps() -> Iterator[None]:
        for (spectrograms,) in clips:
            context.timeline.enter("forward")
            encoded = network.model.encoder(spectrograms)
            yield
            tokens = torch.full((batch, 1), config.decoder_start_token_id, device=device)
            cache = None
            for _ in range(new_tokens):
                context.timeline.enter("forward")
                output = network(
                    encoder_outputs=encoded,
                    decoder_input_ids=tokens,
                    past_key_values=cache,
                    use_cache=True,
                )
                cache = output.past_key_values
                scores, tokens = output.logits.max(-1)
                context.timeline.enter("other")
                require_finite(scores.max(), "token's score")
                yield

    passes = steps()
    parameters = sum(weight.numel() for weight in network.parameters())
    return Job(lambda: next(passes), steady_loop=False, warm_up_steps=3, parameters=parameters)
