"""The conversions that the user asked for. No others are allowed to change an input's values."""

from __future__ import annotations

from dataclasses import dataclass, field

RESIZE_MODES = ("stretch", "crop")
LAYOUTS = ("nhwc", "nchw")
BACKGROUNDS = ("white", "black")
PIXEL_RANGES = ("0..255", "0..1", "-1..1", "imagenet")
BYTE_ORDERS = ("little", "big")
AUDIO_RANGES = ("-1..1", "int16")


@dataclass(frozen=True)
class Conversion:
    quantize: bool = False
    resize: str | None = None
    layout: str | None = None
    pixels: str | None = None
    bgr: bool = False
    stored: bool = False
    clip: bool = False
    background: str | None = None
    no_antialias: bool = False
    rgb565: str | None = None
    resolution: tuple[int, int] | None = None
    """The width and height of pixels that come without a shape."""
    audio: str | None = None
    _said: set[str] = field(default_factory=set, compare=False)

    @property
    def concerns_images(self) -> bool:
        options = self.resize, self.layout, self.pixels, self.background, self.rgb565
        return self.bgr or any((*options, self.resolution))

    def say(self, where: str, what: str) -> None:
        """Tells the user about a conversion, once for a whole data set."""
        from nodestep._rpc.events import notice

        if what not in self._said:
            self._said.add(what)
            notice(f"{where}: {what}")
