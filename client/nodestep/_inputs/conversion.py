"""What the user has asked to be done to input files. Nothing else that changes a value is done."""

from __future__ import annotations

from dataclasses import dataclass, field

RESIZE_MODES = ("stretch", "crop")
LAYOUTS = ("nhwc", "nchw")
BACKGROUNDS = ("white", "black")
PIXEL_RANGES = ("0..255", "0..1", "-1..1", "imagenet")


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
    _said: set[str] = field(default_factory=set, compare=False)

    @property
    def concerns_images(self) -> bool:
        return bool(self.resize or self.layout or self.pixels or self.bgr or self.background)

    def say(self, where: str, what: str) -> None:
        """Tells the user what was done, once, however many files of a data set it was done to."""
        from nodestep._rpc.events import notice

        if what not in self._said:
            self._said.add(what)
            notice(f"{where}: {what}")
