"""`synth hardware import`."""

from argparse import Namespace

from synth.api.hardware import import_hardware
from synth.cli import options
from synth.cli.output import Report
from synth.errors import InputError
from synth.io.text import write_atomically
from synth.model.hardware.summary import summary


def register(commands: options.Commands) -> None:
    parser = options.add_command(commands, "import", "make a model from what other tools print", execute)
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="nvidia-smi topo -m, NCCL XML, amd-smi, topology.conf and others")
    add("--count", type=int, metavar="N", help="how many nodes are like each file's (default 1)")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="replace an assumed figure, as in nic=400Gb/s")
    options.add_output(parser, "MODEL")


def execute(arguments: Namespace) -> Report:
    options.check_output(arguments.output, *arguments.files)
    settings = {}
    for setting in arguments.set:
        name, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"--set {setting}: write NAME=VALUE, as in nic=400Gb/s")
        settings[name.strip()] = value.strip()
    text, fabric, assumptions = import_hardware(*arguments.files, count=arguments.count, settings=settings)
    write_atomically(arguments.output, text)
    lines = [f"wrote {arguments.output}", summary(fabric).replace(f"{fabric.name}: ", "", 1)]
    if assumptions:
        lines += [
            "",
            "Assumed, and marked in the file; change one with --set NAME=VALUE:",
            *(f"  {a}" for a in assumptions),
        ]
    return Report({"output": arguments.output, "ranks": fabric.rank_count, "assumed": assumptions}, "\n".join(lines))
