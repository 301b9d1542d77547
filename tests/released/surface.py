"""The public surface as a set of facts, one per line. `python -m tests.released.surface` prints them for a release."""

import argparse
import contextlib
import dataclasses
import inspect
import io
import json
import shlex
import tempfile
from pathlib import Path

import synth
from synth.cli import main
from synth.cli.dispatch import build_parser

FILES = Path(__file__).parent / "v1"
QUICK = "--work-limit 0.02 --time-limit 300"
COMMANDS = {
    "solve": f"solve ring:4 allgather --size 1MiB {QUICK} -o s.json",
    "export plan": "export s.json --format plan -o p.json",
    "export msccl": "export s.json --format msccl -o a.xml",
    "import": f"import {FILES}/transfers.json --hardware {FILES}/model.yaml --fault 'drop node1.nic1' "
    "--collective allreduce --size 1MiB -o i.json",
    "verify schedule": "verify s.json",
    "verify plan": "verify p.json",
    "verify msccl": "verify a.xml --hardware ring:4 --size 1MiB",
    "run": "run p.json --size 4KiB",
    "tune": "tune ring:3 allgather --min-size 1MiB --max-size 1MiB --time-limit 0.2 -o t",
    "compare": "compare ring:4 allgather --size 1KiB --size 1GiB --with s.json --time-limit 0.5",
    "explain": "explain s.json",
    "whatif": f"whatif ring:3 allgather --size 1MiB {QUICK}",
    "step": f"step ring:4 {FILES}/step.yaml {QUICK}",
    "report": "report s.json -o r.html",
    "hardware show": "hardware show dgx-a100:2",
}
# The fields that the manual of a release lists, by the type that has them.
FIELDS = {
    "outcome": "schedule ring_time stage_times interrupted",
    "progress": "elapsed stage time bound",
    "schedule": "time bound stage chunks_per_shard transfer_count transfers fabric",
    "bound": "seconds reason",
    "transfers": "src dst reduce start via chunks",
    "fabric": "name rank_count nodes",
    "comparison": "rows crossovers notes choices",
    "explanation": "schedule links groups bottlenecks gap gap_link critical_path",
    "links": "busy bytes messages share",
    "written": "blocks scratch_bytes notes times",
    "times": "links_only with_local_costs with_jitter",
    "imported": "fabric text assumptions",
}


def surface():
    return {*_python(), *_flags(build_parser(), "synth"), *_results()}


def _python():
    for name in synth.__all__:
        thing = getattr(synth, name)
        if isinstance(thing, type) and issubclass(thing, Exception):
            yield f"{name} is a SynthError: {issubclass(thing, synth.SynthError)}"
            continue
        if thing is not synth.Communicator:  # only `launch` and `connect` make one
            yield from _arguments(name, thing)
        if isinstance(thing, type):
            for method, function in inspect.getmembers(thing, inspect.isfunction):
                if not method.startswith("_"):
                    yield from _arguments(f"{name}.{method}", function)


def _arguments(name, function):
    parameters = list(inspect.signature(function).parameters.values())
    yield f"{name} needs {[each.name for each in parameters if each.default is each.empty]}"
    for place, each in enumerate(parameters):
        position = "" if each.kind is each.KEYWORD_ONLY else f" at {place}"
        default = "" if each.default is each.empty else f" = {_brief(each.default)}"
        yield f"{name} takes {each.name}{position}{default}"


def _brief(value):
    return getattr(value, "__name__", None) or repr(value)


def _flags(parser, command):
    needed = [action.option_strings[-1:] or action.dest for action in parser._actions if action.required]
    yield f"{command} needs {needed}"
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, child in action.choices.items():
                yield from _flags(child, f"{command} {name}")
        elif not isinstance(action, argparse._HelpAction):
            for flag in action.option_strings or [action.dest]:
                yield f"{command} takes {flag}{' VALUE' * (action.nargs != 0)}"
                yield from (f"{command} takes {flag} {choice}" for choice in action.choices or ())


def _results():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, line in COMMANDS.items():
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                assert main([*shlex.split(line), "--json"]) == 0, line
            yield from (f"{name} --json has {key}" for key in _keys(json.loads(printed.getvalue())))
        yield from _fields()


def _keys(data, path=""):
    if isinstance(data, list):
        for item in data:
            yield from _keys(item, path)
    elif isinstance(data, dict):
        for key, value in data.items():
            yield f"{path}{key}"
            if key not in ("stage_times", "predicted_times", "baselines", "hosts"):  # their keys are data
                yield from _keys(value, f"{path}{key}.")


def _fields():
    seen, quick = [], {"work_limit": 0.02, "time_limit": 300}
    outcome = synth.synthesize("ring:4", "allgather", "1MiB", on_progress=seen.append, **quick)
    schedule, written = outcome.schedule, synth.export(outcome.schedule, "mscclpp", "b.json")
    comparison, explanation = synth.compare("ring:4", "allgather", "1MiB", solve=False), synth.explain(schedule)
    Path("topology.txt").write_text("\tGPU0\tGPU1\nGPU0\t X \tNV2\nGPU1\tNV2\t X \n")
    listed = {
        "outcome": outcome, "progress": seen[0], "schedule": schedule, "bound": schedule.bound,
        "transfers": schedule.transfers, "fabric": schedule.fabric, "comparison": comparison,
        "explanation": explanation, "links": explanation.links, "written": written, "times": written.times,
        "imported": synth.import_hardware("topology.txt"),
    }  # fmt: skip
    for name, thing in listed.items():
        yield from (f"{name} has {field}" for field in FIELDS[name].split() if hasattr(thing, field))
    study, step = (
        synth.what_if("ring:3", "allgather", "1MiB", **quick),
        synth.training_step("ring:4", FILES / "step.yaml", **quick),
    )
    whole = {
        "run result": synth.run(schedule, size=4096), "comparison row": comparison.rows[0],
        "link group": explanation.groups[0], "gap part": explanation.gap[0],
        "critical transfer": explanation.critical_path[0], "what-if": study, "what-if row": study.start,
        "step": step, "order": step.written, "call": step.written.calls[0],
        "tuned plan": synth.tune("ring:3", "allgather", "t", min_size="1MiB", max_size="1MiB")[0],
    }  # fmt: skip
    for name, thing in whole.items():
        names = getattr(thing, "_fields", None) or [field.name for field in dataclasses.fields(thing)]
        yield from (f"{name} has {field}" for field in names)


if __name__ == "__main__":
    print(*sorted(surface()), sep="\n")
