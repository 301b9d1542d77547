"""The two ways a command can fail on purpose."""


class SynthError(Exception):
    """A failure whose message is written for the user."""


class InputError(SynthError):
    """The input is wrong or past a limit. The message names the file, the place and the fix."""


class CheckError(SynthError):
    """A schedule, a plan or a run is incorrect. The message names the chunk, the rank and the step."""
