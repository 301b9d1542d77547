import json

from synth.gpu import files


def read(document, root=0):
    return files.parse(json.dumps(document), "plan.json", None, root)


def verify(document, root=0):
    """Everything `synth verify` does. Returns the remarks."""
    return files.check(read(document, root))


def operations(document):
    return [op for gpu in document["gpus"] for block in gpu["threadblocks"] for op in block["ops"]]
