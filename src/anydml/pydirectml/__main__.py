"""python -m anydml.pydirectml SCRIPT [ARG...] runs a script in which `import pydirectml` finds this package."""

import runpy
import sys
from pathlib import Path

from anydml import pydirectml

USAGE = "usage: python -m anydml.pydirectml SCRIPT [ARG...]\nRuns a script that says `import pydirectml`."


def main() -> int:
    if sys.argv[1:2] in (["-h"], ["--help"]):
        print(USAGE)
        return 0
    if len(sys.argv) < 2 or not Path(sys.argv[1]).is_file():
        print(*(f"error: {name!r} is not a file." for name in sys.argv[1:2]), USAGE, sep="\n", file=sys.stderr)
        return 2
    sys.modules["pydirectml"] = pydirectml
    del sys.argv[0]
    if not sys.flags.safe_path:  # as for `python SCRIPT`, its folder takes the place of the working directory
        sys.path[0] = str(Path(sys.argv[0]).resolve().parent)
    runpy.run_path(sys.argv[0], run_name="__main__")
    return 0


if __name__ == "__main__":
    sys.exit(main())
