"""Small device programs, and ways to break them."""

from dataclasses import replace

from synth.gpu.device.program import INPUT, OUTPUT, SCRATCH, DeviceProgram, Move, Signal, Span, Thread, Wait
from synth.model.collective.standard import standard


def puts(ranks, *, in_place=False, calls=3, rounds=1):
    """An allgather with a thread for each peer: say ready, await ready, put, say done, await done."""
    threads = []
    for rank in range(ranks):
        for peer in range(ranks):
            at, out, back = f"rank {rank} block {peer}", 2 * (rank * ranks + peer), 2 * (peer * ranks + rank)
            put = Move((Span(rank, INPUT, 0, 1),), (Span(peer, OUTPUT, rank, 1),), f"{at} put")
            steps = Signal(out, f"{at} ready"), Wait(back, f"{at} await ready"), put
            steps += Signal(out + 1, f"{at} done"), Wait(back + 1, f"{at} await done")
            threads.append(Thread(rank, steps * rounds if peer != rank else () if in_place else (put,)))
    counters = (0,) * (2 * ranks * ranks)
    return DeviceProgram(standard("allgather", ranks, 1024), 1, in_place, {}, counters, (tuple(threads),) * calls)


def slots(tiles=2, *, in_place=False):
    """An allreduce of two ranks, a tile at a time through one slot a rank, with credits."""
    collective, threads = standard("allreduce", 2, 1024), []
    count = collective.shard_count
    for rank, peer in ((0, 1), (1, 0)):
        source, steps = Span(rank, INPUT, 0, count), []
        for tile in range(tiles):
            at = f"rank {rank} tile {tile}"
            steps += [
                Wait(2 + peer, f"{at} await room"),
                Move((source,), (Span(peer, "slot", 0, count),), f"{at} send", tile),
                Signal(peer, f"{at} sent"),
                Wait(rank, f"{at} await data"),
                Move((source, Span(rank, "slot", 0, count)), (Span(rank, OUTPUT, 0, count),), f"{at} fold", tile),
                Signal(2 + rank, f"{at} free"),
            ]
        threads.append(Thread(rank, tuple(steps)))
    buffers = {(rank, name): count for rank in (0, 1) for name in ("slot", SCRATCH)}
    calls = (tuple(threads),) * 3
    return DeviceProgram(collective, 1, in_place, buffers, (0, 0, 1, 1), calls, tiles, frozenset({"slot"}))


def rewritten(program, where, change, calls=(0, 1, 2)):
    """Each step whose place ends with `where` gives way to the steps `change(step)`."""

    def rewrite(thread):
        steps = (new for step in thread.steps for new in (change(step) if step.where.endswith(where) else [step]))
        return thread._replace(steps=tuple(steps))

    return replace(
        program, calls=tuple(tuple(map(rewrite, c)) if n in calls else c for n, c in enumerate(program.calls))
    )


def without(program, *places, calls=(0, 1, 2)):
    for where in places:
        program = rewritten(program, where, lambda step: [], calls)
    return program


def altered(program, where, **fields):
    return rewritten(program, where, lambda step: [step._replace(**fields)])
