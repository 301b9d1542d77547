"""Small device programs, and ways to break them."""

from dataclasses import replace

from synth.gpu.device.program import INPUT, OUTPUT, SCRATCH, DeviceProgram, DeviceThread, Move, Pointer, Signal, Wait
from synth.model.collective.standard import standard


def puts(ranks, *, in_place=False):
    """An allgather with a thread for each peer: say ready, await ready, put, say done, await done."""
    threads = []
    for rank in range(ranks):
        for peer in range(ranks):
            at, out, back = f"rank {rank} block {peer}", 2 * (rank * ranks + peer), 2 * (peer * ranks + rank)
            put = Move((Pointer(rank, INPUT, 0),), (Pointer(peer, OUTPUT, rank),), 1, f"{at} put")
            steps = Signal(out, f"{at} ready"), Wait(back, f"{at} await ready"), put
            steps += Signal(out + 1, f"{at} done"), Wait(back + 1, f"{at} await done")
            threads.append(DeviceThread(rank, steps if peer != rank else () if in_place else (put,)))
    return DeviceProgram(standard("allgather", ranks, 1024), 1, in_place, {}, {}, (tuple(threads),) * 3)


def slots(tiles=2, *, in_place=False):
    """An allreduce of two ranks, a tile at a time through one slot per rank, with credits."""
    threads = []
    for rank, peer in ((0, 1), (1, 0)):
        steps = []
        for tile in range(tiles):
            at, source = f"rank {rank} tile {tile}", Pointer(rank, INPUT, tile)
            steps += [
                Wait(2 + peer, f"{at} await room"),
                Move((source,), (Pointer(peer, "slot", 0),), 1, f"{at} send"),
                Signal(peer, f"{at} sent"),
                Wait(rank, f"{at} await data"),
                Move((source, Pointer(rank, "slot", 0)), (Pointer(rank, OUTPUT, tile),), 1, f"{at} reduce"),
                Signal(2 + rank, f"{at} free"),
            ]
        threads.append(DeviceThread(rank, tuple(steps)))
    buffers = {(rank, name): 1 for rank in (0, 1) for name in ("slot", SCRATCH)}
    return DeviceProgram(
        standard("allreduce", 2, 1024), 1, in_place, buffers, {2: 1, 3: 1}, (tuple(threads),) * 3, tiles
    )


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
