"""What the programs that people open our files with read from them. .ci/oracles installs them."""

import json
import os
import re
import subprocess
import tempfile
import time
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
from google.protobuf import descriptor_pb2, message_factory

from tests.support import PROJECT, require, tool

HERE = Path(__file__).parent


def installed(name):
    path = PROJECT / ".oracles" / name
    require(path.exists(), f".oracles/{name} (run .ci/oracles)")
    return path


def run(*command, **options):
    """Several of these programs exit with 0 on damaged input, so any complaint is a failure."""
    done = subprocess.run(command, capture_output=True, timeout=120, **options)
    assert (done.returncode, done.stderr) == (0, b""), done.stderr[-2000:]
    return done.stdout.decode()


def node():
    return tool("node", "nodejs")


def speedscope(path):
    """{profile: {name: (self, total)}}"""
    release = installed("node_modules/speedscope/dist/release")
    if path.name.endswith(".speedscope.json"):
        schema = json.loads((release / "file-format-schema.json").read_bytes())
        jsonschema.Draft7Validator(schema).validate(json.loads(path.read_bytes()))
    profiles = {}
    for line in run(node(), HERE / "speedscope.js", release, path).split("\n")[:-1]:
        profile, name, *times = json.loads(line)
        profiles.setdefault(profile, {})[name] = tuple(times)
    return profiles


def perfetto(path, *queries):
    """The rows of each query, whose one column is JSON. Perfetto must have found no fault."""
    descriptor = resources.files("perfetto.trace_processor") / "trace_processor.descriptor"
    files = descriptor_pb2.FileDescriptorSet.FromString(descriptor.read_bytes()).file
    stream_type = message_factory.GetMessages(files)["perfetto.protos.TraceProcessorRpcStream"]
    calls = stream_type()
    calls.msg.add(seq=1, request="TPM_APPEND_TRACE_DATA", append_trace_data=path.read_bytes())
    calls.msg.add(seq=2, request="TPM_FINALIZE_TRACE_DATA")
    faults = "select json_quote(name) from stats where value > 0 and severity != 'info'"
    for seq, query in enumerate([faults, *queries], 3):
        calls.msg.add(seq=seq, request="TPM_QUERY_STREAMING").query_args.sql_query = query
    command = [node(), HERE / "perfetto.js", installed("perfetto")]
    output = subprocess.check_output(command, input=calls.SerializeToString(), timeout=120)
    results = [[]]
    for reply in stream_type.FromString(output).msg:
        errors = reply.append_result, reply.finalize_data_result, reply.query_result
        assert not any(result.error for result in errors), reply
        for batch in reply.query_result.batch:
            results[-1] += map(json.loads, batch.string_cells.split("\0")[:-1])
            if batch.is_last_batch:
                results.append([])
    assert results[0] == []
    return results[1:-1]


@contextmanager
def firefox(path):
    """Yields a function that puts a query, such as "thread functions", to the viewer's own code."""
    cli = [node(), installed("node_modules/@firefox-devtools/profiler-cli/dist/profiler-cli.js")]
    with tempfile.TemporaryDirectory() as folder:  # It holds a socket, so its path must be short.
        env = os.environ | {"PROFILER_CLI_SESSION_DIR": folder, "PROFILER_CLI_NO_SYMBOLICATE": "1"}
        log = Path(folder, "a.log")

        def ask(query):
            return json.loads(run(*cli, *query.split(), "--session", "a", "--json", env=env))

        # Its `load` command gives the daemon too little time to start, and detaches it.
        with subprocess.Popen([*cli, "--daemon", path, "--session", "a"], env=env) as daemon:
            try:
                deadline, said = time.monotonic() + 60, ""
                while "loaded successfully" not in said:
                    assert "Failed to load" not in said and time.monotonic() < deadline, said
                    time.sleep(0.05)
                    said = log.read_text() if log.exists() else ""
                yield ask
            finally:
                daemon.kill()


def pprof(path, *options):
    """{name: (flat, cumulative)}"""
    everything = "-nodefraction=0", "-nodecount=0", "-symbolize=none"
    report = run(installed("pprof"), "-top", *everything, *options, path)
    rows = re.findall(r"^ *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+%  (.*)$", report, re.MULTILINE)
    return {name: (int(own), int(total)) for own, total, name in rows}


def callgrind_annotate(path, *options):
    """{name: cost}"""
    everything = "--auto=no", "--threshold=100", "--show-percs=no"
    report = run(tool("callgrind_annotate", "valgrind"), *everything, *options, path)
    rows = re.findall(r"^ *([\d,]+)  [^:\n]+:(.*)$", report.split("file:function")[1], re.MULTILINE)
    return {name: int(cost.replace(",", "")) for cost, name in rows}


def flamegraph(path):
    """The name and the count of every box."""
    svg = run(tool("perl", "perl"), installed("flamegraph.pl"), "--minwidth", "0", path)
    titles = ElementTree.fromstring(svg).iterfind(".//{*}title")
    boxes = (re.fullmatch(r"(.*) \(([\d,]+) samples, .*\)", title.text) for title in titles)
    return [(box[1], int(box[2].replace(",", ""))) for box in boxes]
