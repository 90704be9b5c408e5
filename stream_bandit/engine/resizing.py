"""Fitting a snapshot into fewer slots, when `--memory` is lowered on a restart."""

from stream_bandit.engine.engine import Engine
from stream_bandit.engine.stored import EngineState


def shrunk(engine: Engine, memory: int) -> EngineState:
    """The engine's state with its best `memory` arms, in the first slots. Its progress names the rest."""
    engine.keep_best(memory)
    saved = engine.save()
    slots = saved["slots"]
    moved = {-1: -1} | {arm[5]: slot for slot, arm in enumerate(slots["arms"])}
    slots["arms"] = [(*arm[:5], moved[arm[5]], arm[6]) for arm in slots["arms"]]
    slots["champion"], slots["peak"] = moved[slots["champion"]], min(slots["peak"], memory)
    saved["open"] = [(number, moved[slot], count) for number, slot, count in saved["open"]]
    for split in saved.get("splits", ()):
        split["arms"] = [arm if isinstance(arm, str) else moved[arm] for arm in split["arms"]]
    return saved
