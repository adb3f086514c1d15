"""WAV files, for a model that takes the samples of a sound."""

from __future__ import annotations

import io
from dataclasses import dataclass

import numpy as np

from nodestep._inputs.content import Batch, Content, Reading, Wanted
from nodestep._model import Array
from nodestep_proto.errors import UsageError
from nodestep_proto.support.extras import require_module

_INT16_SCALE = 1 << 15


@dataclass(frozen=True)
class Sound(Content):
    data: bytes

    def batch(self, wanted: Wanted) -> Batch:
        return Batch.of(1, lambda _: self._read(wanted))

    def _read(self, wanted: Wanted) -> Reading:
        info = wanted.info
        values, rate = self._decode(wanted)
        frames, channels = values.shape
        held = f"{frames:,} samples at {rate:,} Hz"
        held += f" in each of {channels} channels" if channels > 1 else ""
        taken = [size for size in info.shape if size != 1]
        if taken == [channels, frames] and channels != frames:
            values = values.T
        elif taken != [size for size in values.shape if size != 1]:
            remedy = "Resample, cut or pad it as in training"
            if channels > 1 and len(taken) == 1:
                remedy = f"Save it as one channel of {wanted.size:,} samples"
            elif len(taken) > 1:
                remedy = "If the model takes features, such as MFCCs, compute and give those"
            raise wanted.refuse(f"the sound has {held}. {remedy}")

        takes_pcm = info.dtype == np.int16 and not info.quantization
        scale = wanted.conversion.audio or ("int16" if takes_pcm else None)
        if scale is None:
            raise wanted.refuse(
                "the model does not state its range of sound samples: add --audio -1..1 (as in "
                "TensorFlow, torchaudio and librosa) or --audio int16 (as in Edge Impulse)"
            )
        wanted.say(f"read {held}, in the range of {scale}")
        values = values.reshape(info.shape) * (_INT16_SCALE if scale == "int16" else 1)
        if info.quantization:
            return wanted.quantized(values)
        if info.dtype.kind != "f" and not np.array_equal(values, np.rint(values)):
            raise wanted.refuse("the samples are not whole: give 16-bit PCM, with --audio int16")
        return wanted.stored(values, may_round=True)

    def _decode(self, wanted: Wanted) -> tuple[Array, int]:
        """Samples x channels from -1 to 1, and the sample rate."""
        require_module("soundfile", f"reading {wanted.where}")
        import soundfile

        try:
            values, rate = soundfile.read(io.BytesIO(self.data), always_2d=True)
        except (soundfile.SoundFileError, ValueError, MemoryError) as error:
            reason = getattr(error, "error_string", error)
            message = f"{wanted.where} is not a WAV file that can be read: {reason}"
            raise UsageError(message) from error
        return values, rate
