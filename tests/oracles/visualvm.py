"""What VisualVM's own loader reads from NPS files."""

import json
import os
import subprocess
from pathlib import Path

from tests.support import require, tool


def read(paths, stride=1):
    """For each file its "snapshot" row, with its "problems" and its "threads" and their "nodes"."""
    home = Path(os.environ.get("VISUALVM_HOME", "/usr/share/visualvm"))
    require((home / "visualvm" / "modules").is_dir(), "VisualVM (Debian package visualvm)")
    jars = [
        *home.glob("visualvm/modules/org-graalvm-visualvm-lib-*.jar"),
        *home.glob("platform/*/org-openide-*.jar"),
    ]
    java = [tool("java", "default-jdk"), "-Djava.awt.headless=true", f"-Dstride={stride}"]
    program = ["-cp", os.pathsep.join(map(str, jars)), Path(__file__).with_name("ReadNps.java")]
    output = subprocess.check_output([*java, *program, *paths], timeout=300)
    files = []
    for row in map(json.loads, output.splitlines()):
        kind = row.pop("row")
        if kind == "snapshot":
            files.append(row | {"threads": [], "problems": []})
        elif kind == "problem":
            files[-1]["problems"].append(row)
        elif kind == "thread":
            files[-1]["threads"].append(row | {"nodes": []})
        elif row["depth"]:
            files[-1]["threads"][-1]["nodes"].append(row)
    return files
