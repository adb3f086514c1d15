"""Where the runtime's C sources are: in the installed package, or in the checkout."""

from pathlib import Path


def runtime_folder() -> Path:
    package = Path(__file__).resolve().parent
    installed = package / "runtime_c"
    return installed if installed.is_dir() else package.parents[1] / "runtime_c"
