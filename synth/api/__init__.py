"""The public functions. Each checks its arguments, loads what they name, and hands the work to a layer below."""

from synth.model.hardware.fabric import Fabric
from synth.schedule.schedule import Schedule


def _picture(subject: Fabric | Schedule) -> str:
    from synth.analysis.pictures.fabric import load_picture, picture

    return picture(subject) if isinstance(subject, Fabric) else load_picture(subject)


# A notebook shows these types as pictures, of which the types themselves know nothing.
Fabric._repr_svg_ = Schedule._repr_svg_ = _picture  # type: ignore[attr-defined]
