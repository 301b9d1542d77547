"""Replays the messages beside this file in SimGrid: `python3 replay.py [--cfg=KEY:VALUE ...]`.

It needs SimGrid's Python module and not synth. It prints SimGrid's time and synth's as JSON, in seconds.
"""

import json
import sys
from pathlib import Path
from typing import Any

# Links as the model states them, with none of SimGrid's corrections for TCP. SimGrid would make a sender wait out the
# latency before its data flows. Here the data flows first, so that the next message can follow at once.
SETTINGS = (
    "network/model:CM02",
    "network/TCP-gamma:0",
    "network/crosstraffic:0",
    "network/latency-factor:0",
    "surf/precision:1e-13",
)


def replay(folder: Path, options: list[str]) -> dict[str, float]:
    import simgrid

    document = json.loads((folder / "messages.json").read_text(encoding="utf-8"))
    messages = document["messages"]
    engine = simgrid.Engine(["replay", "--log=root.thres:warning", *(f"--cfg={each}" for each in SETTINGS), *options])
    engine.load_platform(str(folder / "platform.xml"))
    sent, arrived, connections = [], list[float](), dict[tuple[int, int], list[int]]()
    for number, message in enumerate(messages):
        connections.setdefault((message["src"], message["dst"]), []).append(number)
        sent.append(simgrid.Semaphore(0))
        arrived.append(0.0)

    def send(src: Any, dst: Any, numbers: list[int]) -> None:
        links, latency = src.route_to(dst)
        figures = [(document["overheads"][int(link.name.removeprefix("link"))], link.bandwidth) for link in links]
        narrowest = min(rate for _, rate in figures)
        for number in numbers:
            message = messages[number]
            for earlier in message["after_sent"] + message["after_arrived"]:
                sent[earlier].acquire()
                sent[earlier].release()
            simgrid.this_actor.sleep_until(max((arrived[earlier] for earlier in message["after_arrived"]), default=0))
            # SimGrid has no cost per message, so the overhead travels as bytes.
            seconds = max(overhead + message["bytes"] / rate for overhead, rate in figures)
            simgrid.Comm.sendto(src, dst, max(round(seconds * narrowest), 1))
            arrived[number] = simgrid.Engine.clock + latency
            sent[number].release()

    for (src, dst), numbers in connections.items():
        ends = [engine.host_by_name(f"node{node}") for node in (src, dst)]
        simgrid.Actor.create(f"{src} to {dst}", ends[0], send, *ends, numbers)
    engine.run()
    if not all(arrived):
        sys.exit("SimGrid stopped before every message had arrived")
    return {"simgrid_time": max(arrived, default=0.0)} | {key: document[key] for key in ("simulated_time", "link_time")}


if __name__ == "__main__":
    print(json.dumps(replay(Path(__file__).parent, sys.argv[1:])))
