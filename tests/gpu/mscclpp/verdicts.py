import json

from synth.gpu.device.check import check_program
from synth.gpu.mscclpp.read import read_mscclpp


def verify(document, root=0):
    """Everything `synth verify` does. Returns the remarks."""
    loaded = read_mscclpp(json.loads(json.dumps(document)), "plan.json", root)
    remarks = loaded.check_limits()
    for size in loaded.telling_sizes():
        for program in loaded.programs(size, 3, 4):
            check_program(program)
    return remarks


def operations(document):
    return [op for gpu in document["gpus"] for block in gpu["threadblocks"] for op in block["ops"]]
