"""TFLite's operators. Where TFLite Micro's result is surprising but defined, it is followed."""

from nodestep_server.referee.tflite import (
    detection,
    elementwise,
    lstm,
    movement,
    recurrent,
    reductions,
    weighted,
)

__all__ = ["detection", "elementwise", "lstm", "movement", "recurrent", "reductions", "weighted"]
