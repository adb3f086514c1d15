"""Compares healthy TFLite models with every side, and counts the verdicts. None may be wrong.

python benchmarks/healthy_models.py SAMPLES MODEL.tflite...
"""

import logging
import sys
from collections import Counter
from pathlib import Path

import nodestep

SIDES = ("reference", "tflite-micro", "litert")


def main(samples: int, models: list[Path]) -> int:
    logging.disable(logging.WARNING)
    false_alarms = 0
    for model in models:
        with nodestep.open(model) as session:
            for side in SIDES:
                try:
                    found = nodestep.compare(
                        session, side, samples=samples, stress=side == "reference"
                    )
                except nodestep.ModelError as error:
                    outcome = str(error).splitlines()[0]
                else:
                    outcome = str(dict(Counter(each.verdict for each in found.nodes)))
                    false_alarms += len(found.wrong)
                print(f"{model.stem:26} {side:13} {outcome}", flush=True)
    return int(false_alarms > 0)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), [Path(each) for each in sys.argv[2:]]))
