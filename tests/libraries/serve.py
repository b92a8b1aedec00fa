"""`serve.py FILE FUNCTION OUTPUT [ARGUMENT]`: call a job, and write its numbers and the engine's version as JSON."""

import json
import runpy
import sys
from pathlib import Path

if __name__ == "__main__":
    file, function, output, *arguments = sys.argv[1:]
    sys.path.insert(0, str(Path(file).parent))
    values = runpy.run_path(file)[function](*arguments)
    Path(output).write_text(json.dumps({"values": values, "version": str(sys.modules["torch"].__version__)}))
