"""What can be tested of transcription without downloading a speech model."""

import io
import wave

import pytest
from faster_whisper import decode_audio

from hearth.documents.converter import Converter
from tests import samples
from tests.only import on_slack


def silence(buffer):
    with wave.open(buffer, "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16_000))


def test_the_installed_decoder_and_faster_whisper_fit_together():
    assert len(decode_audio(io.BytesIO(samples.saved(silence)))) == 16_000


@pytest.mark.slow
async def test_a_speech_model_that_does_not_load_is_named(commands):
    (commands.folder / "a.wav").write_bytes(samples.saved(silence))
    code, _, err = await commands.run("transcribe", "a.wav", HEARTH_SPEECH_MODEL=str(commands.folder))
    assert (code, "HEARTH_SPEECH_MODEL" in err) == (1, True)


@on_slack
async def test_a_voice_message_is_the_question(world, platform, channel, monkeypatch):
    async def transcribe(_, kind, content):
        return f"what is {kind} number {len(content)}?"

    monkeypatch.setattr(Converter, "text", transcribe)
    prompt = await world.prompt_for(await platform.channel("direct"), "", file=("voice.ogg", "audio/ogg", b"abc"))
    assert prompt.question == "what is audio number 3?"
