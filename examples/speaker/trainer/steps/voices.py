"""Made-up speakers who babble vowels: a buzz at their pitch, through the resonances of a throat."""

from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

RATE, HOP, FRAMES, UTTERANCES = 16000, 256, 120, 10
# The first four formants of i, e, a, o, u and er, in Hz.
VOWELS = np.array(
    [
        [270, 2290, 3010, 3700],
        [530, 1840, 2480, 3500],
        [730, 1090, 2440, 3400],
        [570, 840, 2410, 3300],
        [300, 870, 2240, 3300],
        [490, 1350, 1690, 3400],
    ]
)


def glide(points: NDArray[np.float64], length: int) -> NDArray[np.float64]:
    places = np.linspace(0, len(points) - 1, length)
    return np.interp(places, np.arange(len(points)), points)


def utter(
    random: np.random.Generator, pitch: float, vowels: NDArray[np.float64], breath: float
) -> NDArray[np.float64]:
    """Two seconds, whose words, mood, microphone and noise say nothing about the speaker."""
    length = (FRAMES + 1) * HOP
    melody = pitch * np.exp(random.normal(0, 0.06) + glide(random.normal(0, 0.08, 6), length))
    buzz = np.diff(np.floor(np.cumsum(melody) / RATE), prepend=0)
    source = buzz + random.normal(0, breath, length)
    frames = np.lib.stride_tricks.sliding_window_view(source, 2 * HOP)[::HOP]

    hertz: NDArray[np.float32] = np.fft.rfftfreq(2 * HOP, 1 / RATE).astype(np.float32)
    said = np.repeat(vowels[random.integers(len(vowels), size=12)], 3, axis=0)
    formants = np.stack([glide(track, FRAMES) for track in said.T]).astype(np.float32)[..., None]
    throat = (1 / (1 + ((hertz - formants) / (50 + 0.03 * formants)) ** 2)).sum(0)
    microphone = np.exp(glide(random.normal(0, 0.6, 8), len(hertz)))
    loudness = glide(random.uniform(0.1, 1, 12), FRAMES)[:, None]

    shaped = np.fft.irfft(np.fft.rfft(frames * np.hanning(2 * HOP)) * throat * microphone)
    shaped *= loudness
    sound = (shaped[:-1, HOP:] + shaped[1:, :HOP]).ravel()
    sound += random.normal(0, sound.std() * 10 ** random.uniform(-1.5, -0.5), len(sound))
    return 0.9 * sound / np.abs(sound).max()


def record(folder: Path, speakers: int) -> None:
    """Writes folder/SPEAKER/N.wav, the layout of VoxCeleb and LibriSpeech."""
    for speaker in range(speakers):
        random = np.random.default_rng(speaker)
        pitch, breath = 85 * 3 ** random.random(), 10 ** random.uniform(-2.3, -1.2)
        # The length of the throat moves all formants, and an accent each by itself.
        vowels = VOWELS * random.uniform(0.85, 1.3) * np.exp(random.normal(0, 0.06, 4))
        (folder / f"{speaker:05}").mkdir()
        for n in range(UTTERANCES):
            sound = utter(random, pitch, vowels, breath)
            soundfile.write(folder / f"{speaker:05}/{n}.wav", sound, RATE)
