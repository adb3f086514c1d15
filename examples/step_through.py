"""Steps through the digit classifier: read a tensor, time a node, and try out a what-if."""

from pathlib import Path

import numpy as np

import nodestep

FOLDER = Path(__file__).parent / "digits"

with nodestep.open(FOLDER / "digits.tflite") as session:
    session.set_input(0, np.load(FOLDER / "seven.npy"))

    session.execute_node(0)
    features = session.get_node_output(0)
    print(f"{session.nodes[0]} gave {features.shape}, from {features.min()} to {features.max()}")
    print(f"It takes {session.run_individual_node(0)}")

    (scores,) = session.run()
    print(f"The digit is {scores.argmax()}")

    # The arena has reused that tensor's memory by now, so reading it is an error.
    try:
        session.get_node_output(0)
    except nodestep.StaleTensorError as error:
        print(f"Too late: {error}")

    session.set_node_output(0, 0, features[:, ::-1, ::-1])
    print(f"With the first layer's output upside down, it is {session.run()[0].argmax()}")
